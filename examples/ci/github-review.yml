# Save as .github/workflows/review.yml.
name: Review
on:
  pull_request:
    # Without edited, a pass against one base branch would stand after a move to another.
    types: [opened, synchronize, reopened, edited]

permissions: {}

concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: empanel-dev/empanel@main # Pin this to a commit.
        with:
          fail-on: high
          args: |
            --executor=api
            --model=deepseek/deepseek-v4-pro
        env:
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
