# Add to .gitlab-ci.yml. In the project's CI/CD variables, set:
#   GITLAB_TOKEN       a project access token with the scope api and the role Developer, masked
#   DEEPSEEK_API_KEY   or the key of another provider, masked
#   EMPANEL_ARCHIVE and EMPANEL_SHA256   a release archive's URL or path, and its checksum
#   or EMPANEL_SOURCE and EMPANEL_COMMIT   empanel's own repository, and the commit to build
empanel:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  timeout: 45m
  variables:
    GIT_DEPTH: "0"
    # GitLab caches only what is inside the project's folder.
    EMPANEL_STATE_DIR: $CI_PROJECT_DIR/.empanel-state
    EMPANEL_EXECUTOR: api
    EMPANEL_MODEL: deepseek/deepseek-v4-pro
  cache:
    key: empanel-$CI_MERGE_REQUEST_IID
    paths: [.empanel-state/calls, .empanel-state/runs]
    when: always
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
    - >-
      "$tools/empanel" review --pr "$CI_MERGE_REQUEST_IID" --publish --trust-base --incremental
      --fail-on high --report codequality=gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
