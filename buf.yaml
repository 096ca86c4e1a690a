version: v2
modules:
  - path: sdk/proto
lint:
  use: [STANDARD]
  # One file, in the folder that Go imports.
  except: [PACKAGE_DIRECTORY_MATCH]
breaking:
  use: [FILE]
