# Save as .github/workflows/review.yml. Then require the status empanel, and not this job: a skipped job counts as passed.
name: Review
on:
  pull_request:
    # Without edited, a pass against one base branch would stand after a move to another.
    # The last two matter to other requests with the same head.
    types: [opened, synchronize, reopened, edited, ready_for_review, closed]
  issue_comment:
    types: [created]
  pull_request_review_comment:
    types: [created]
  merge_group:

permissions: {}

# A request has one line for its reviews and one for its commands, and any other run is in neither. A new review
# cancels the last. A new command displaces one that waits, which loses nothing: respond takes all that have no answer.
concurrency:
  group: >-
    ${{ github.workflow }}-${{ github.event.pull_request.number || github.event.issue.number }}-${{
    github.event_name == 'pull_request' && 'reviews' ||
    startsWith(github.event.comment.body, '/empanel') && 'commands' || github.run_id }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  # Do not name a job empanel. Its own check would pass for the status.
  review:
    if: >-
      !github.event.comment ||
      startsWith(github.event.comment.body, '/empanel') && (github.event.pull_request || github.event.issue.pull_request)
    # The two lines take turns here, as both write the summary comment. With only two, neither can be displaced.
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.event.issue.number || github.run_id }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read # With write, threads are also resolved.
      pull-requests: write
      statuses: write
    # A comment's job has the secrets even for a fork's request. Add no step that checks out or runs the request's code.
    steps:
      - uses: empanel-dev/empanel@main # Pin this to a commit.
        with:
          command: ${{ github.event_name == 'pull_request' && github.event.pull_request.state == 'open' && 'review' || 'respond' }}
          status: "true"
          fail-on: high
          cache: "false" # Any job of the request could forge what is in it.
        env:
          # The model is set here, so that a request that repairs .empanel.yaml can be reviewed.
          EMPANEL_EXECUTOR: api
          EMPANEL_MODEL: deepseek/deepseek-v4-pro
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
