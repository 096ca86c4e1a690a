# Add to .gitlab-ci.yml, and turn on "Pipelines must succeed". In the project's CI/CD variables, set:
#   GITLAB_TOKEN       a project access token with the scope api and the role Developer, masked
#   DEEPSEEK_API_KEY   or the key of another provider, masked
#   EMPANEL_ARCHIVE and EMPANEL_SHA256   a release archive's URL or path, and its checksum
#   or EMPANEL_SOURCE and EMPANEL_COMMIT   empanel's own repository, and the commit to build

# A branch with a merge request gets that request's pipeline and no other, which could pass without the review.
# Your other jobs run in it only if they have rules too, such as `rules: [when: on_success]`.
workflow:
  rules:
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS
      when: never
    - when: always

# The name empanel is the status's, so the job must have another.
empanel-review:
  # This lets a retry reuse the calls of a review that failed. But any other job can forge what is in the cache.
  # extends: .empanel-cache
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  needs: []
  # Two jobs that write the summary comment at the same moment could lose an update.
  resource_group: empanel-$CI_MERGE_REQUEST_IID
  interruptible: true
  timeout: 45m
  variables:
    GIT_DEPTH: "0"
    FAIL_ON: high
    OVERRIDE_BY: "" # Logins with commas between. If it is empty, any Developer may override.
    # The model is set here, so that a request that repairs .empanel.yaml can be reviewed.
    EMPANEL_EXECUTOR: api
    EMPANEL_MODEL: deepseek/deepseek-v4-pro
  before_script:
    - |
      if [ -n "$(git ls-files .empanel-state)" ]; then
        echo "The change commits files in .empanel-state, which would pass for saved reviews. Remove them."
        exit 2
      fi
      tools=$(mktemp -d)
      if [ -n "${EMPANEL_ARCHIVE:-}" ]; then
        case $EMPANEL_ARCHIVE in
          https://* | http://*) curl --fail --silent --show-error --location --retry 3 --output "$tools/release.tar.gz" --url "$EMPANEL_ARCHIVE" ;;
          *) cp -- "$EMPANEL_ARCHIVE" "$tools/release.tar.gz" ;;
        esac
        echo "${EMPANEL_SHA256:?set it to the checksum of the archive}  $tools/release.tar.gz" | sha256sum -c
        tar -xzf "$tools/release.tar.gz" -C "$tools" empanel
      else
        git init --quiet "$tools/source"
        git -C "$tools/source" fetch --quiet --depth 1 -- "${EMPANEL_SOURCE:?set it, or EMPANEL_ARCHIVE}" "${EMPANEL_COMMIT:?set it to the commit to build}"
        git -C "$tools/source" checkout --quiet FETCH_HEAD
        CGO_ENABLED=0 go -C "$tools/source" build -o "$tools/" ./cmd/empanel
      fi
  script:
    - |
      # This prints a list that holds empanel's status in this pipeline, if there is one.
      status() {
        echo "Authorization: Bearer ${GITLAB_TOKEN:-}" |
          curl --fail --silent --show-error --retry 3 --header @- --get \
            --data-urlencode "name=empanel${EMPANEL_PIPELINE:+/$EMPANEL_PIPELINE}" --data "pipeline_id=$CI_PIPELINE_ID" \
            --url "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/repository/commits/$CI_COMMIT_SHA/statuses"
      }
      before=$(status) || { echo "The statuses cannot be read. Check the variable GITLAB_TOKEN."; exit 2; }

      # A comment starts no pipeline, so the commands are taken whenever this job runs.
      set -- --pr "$CI_MERGE_REQUEST_IID" --trust-base --fail-on "$FAIL_ON"
      "$tools/empanel" respond "$@" --override-by "$OVERRIDE_BY" || echo "empanel respond ended with $?. The review goes on."
      code=0
      "$tools/empanel" review "$@" --publish --status --incremental --report codequality=gl-code-quality-report.json || code=$?

      # An override can turn the status but not the job, so a job that has set the status leaves the verdict to it.
      if [ "$code" != 0 ]; then
        after=$(status) || exit "$code"
        if [ "$after" = "$before" ] || ! grep -q "\"pipeline_id\":${CI_PIPELINE_ID}[,}]" <<<"$after"; then
          echo "This job set no status in its pipeline, so it fails in the status's place."
          exit "$code"
        fi
        echo "The review ended with $code. The status empanel decides the merge."
      fi
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json

.empanel-cache:
  variables:
    # GitLab caches only what is inside the project's folder.
    EMPANEL_STATE_DIR: $CI_PROJECT_DIR/.empanel-state
  cache:
    key: empanel-$CI_MERGE_REQUEST_IID
    paths: [.empanel-state/calls, .empanel-state/runs]
    when: always
