version: 1
executor: script
model: scripted/demo
executors:
  script: {options: {file: answers.yaml}}
