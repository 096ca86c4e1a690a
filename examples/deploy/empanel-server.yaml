version: 1
config: review.yaml
fail_on: high
daily: {max_usd: 200, per_repo: {max_usd: 20}}
forges:
  work:
    kind: github
    api: https://api.github.com
    repos: [acme/*]
    # To sign in as a GitHub App, in place of EMPANEL_WORK_TOKEN:
    # app: {id: 123, key_file: app.pem}
