# Save as .gitea/workflows/review.yml. Then require the status empanel, and not this job.
# The secret EMPANEL_TOKEN is the token of an account that is empanel's own, and an admin of the repository.
name: Review
on:
  pull_request:
    # Without edited, a pass against one base branch would stand after a move to another.
    types: [opened, synchronize, reopened, edited, closed]
  issue_comment:
    types: [created]

# A request has one line for its reviews and one for its commands, and any other run is in neither.
# Gitea 1.25 ignores both concurrency keys. There, give the job a runner of its own with a capacity of 1.
concurrency:
  group: >-
    ${{ github.workflow }}-${{ github.event.pull_request.number || github.event.issue.number }}-${{
    !github.event.comment && 'reviews' ||
    startsWith(github.event.comment.body, '/empanel') && 'commands' || github.run_id }}
  cancel-in-progress: ${{ !github.event.comment }}

jobs:
  review:
    if: ${{ !github.event.comment || startsWith(github.event.comment.body, '/empanel') && github.event.issue.pull_request }}
    # The two lines take turns here, as both write the summary comment.
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.event.issue.number }}
    runs-on: ubuntu-latest
    # A comment's job has the secrets even for a fork's request. Add no step that checks out or runs the request's code.
    steps:
      - uses: https://github.com/empanel-dev/empanel@main # Pin this to a commit.
        with:
          command: ${{ !github.event.comment && github.event.pull_request.state == 'open' && 'review' || 'respond' }}
          status: "true"
          fail-on: high
          cache: "false" # Any job of the request could forge what is in it.
        env:
          GITEA_TOKEN: ${{ secrets.EMPANEL_TOKEN }}
          # The model is set here, so that a request that repairs .empanel.yaml can be reviewed.
          EMPANEL_EXECUTOR: api
          EMPANEL_MODEL: deepseek/deepseek-v4-pro
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
