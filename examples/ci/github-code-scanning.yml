# Save as .github/workflows/review.yml. Findings become code scanning alerts, and no comment is posted.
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
      actions: read # The upload needs it in a private repository.
      contents: read
      pull-requests: read
      security-events: write
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - id: empanel
        uses: empanel-dev/empanel@main # Pin this to a commit.
        with:
          archive: ${{ vars.EMPANEL_ARCHIVE }}
          sha256: ${{ vars.EMPANEL_SHA256 }}
          publish: "false"
          args: |
            --executor=api
            --model=deepseek/deepseek-v4-pro
        env:
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
      - if: ${{ !cancelled() && steps.empanel.outputs.sarif != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.empanel.outputs.sarif }}
          category: empanel
          # The findings' lines are the head's, not the merge commit's.
          ref: refs/pull/${{ github.event.pull_request.number }}/head
          sha: ${{ github.event.pull_request.head.sha }}
