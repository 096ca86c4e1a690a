name: empanel review
description: Put a pull request before a panel of independent AI reviewers. A review that did not finish fails the step.

inputs:
  command:
    description: What to run, review or respond. The second carries out the /empanel commands in the pull request, releases others with the head of a closed one, and sets the status of a merge queue's commit.
    default: review
  archive:
    description: URL or path of a release archive, empanel_VERSION_OS_ARCH.tar.gz. Without it, empanel is built from this action's own checkout.
  sha256:
    description: The archive's SHA-256. Required with archive.
  pr:
    description: Number of the pull request. Without one, choose the change in args. The command respond finds it in the event.
    default: ${{ github.event.pull_request.number }}
  publish:
    description: Post the review on the pull request, true or false. Needs the permission pull-requests write.
    default: "true"
  status:
    description: Set the commit status empanel, true or false. Needs the permission statuses write. The command respond always sets it.
    default: "false"
  fail-on:
    description: Fail on a finding at or above this severity, one of critical, high, medium and low. Required with respond.
  override-by:
    description: The only logins whose /empanel override is taken, with commas between. Without it, anyone who can write may give one.
  cache:
    description: Keep a review's saved calls in the Actions cache, true or false. Any job of the same pull request can write to that cache.
    default: "true"
  args:
    description: More arguments for the command, one on each line. No shell reads them.
  token:
    description: The token that reads the pull request and posts the review.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: The exit code of empanel.
    value: ${{ steps.review.outputs.exit-code }}
  json:
    description: Path of the JSON report. Empty if the review did not start.
    value: ${{ steps.review.outputs.json }}
  sarif:
    description: Path of the SARIF report. Empty unless the review finished, since an upload closes every alert that it lacks.
    value: ${{ steps.review.outputs.sarif }}

# Inputs reach the scripts through env only, so that none of them is ever read as shell.
runs:
  using: composite
  steps:
    - name: Install empanel from the archive
      id: unpack
      if: inputs.archive != ''
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        if [[ ! $SHA256 =~ ^[0-9a-fA-F]{64}$ ]]; then
          echo "::error::Set the input sha256 to the 64 hex digits of the archive's checksum."
          exit 2
        fi
        mkdir -p "$RUNNER_TEMP/empanel/bin"
        copy=$RUNNER_TEMP/empanel/release.tar.gz
        case $ARCHIVE in
          https://* | http://*) curl --fail --silent --show-error --location --retry 3 --output "$copy" --url "$ARCHIVE" ;;
          *) cp -- "$ARCHIVE" "$copy" ;;
        esac
        sum=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$copy")
        if [[ ${sum:0:64} != "$(tr A-F a-f <<<"$SHA256")" ]]; then
          echo "::error::The archive's SHA-256 is ${sum:0:64}. Check the inputs archive and sha256."
          exit 2
        fi
        tar -xzf "$copy" -C "$RUNNER_TEMP/empanel/bin" empanel

    - name: Set up Go
      if: inputs.archive == ''
      uses: actions/setup-go@v6
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false

    - name: Build empanel from the action's checkout
      id: build
      if: inputs.archive == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        if [[ . -ef $GITHUB_WORKSPACE || $(git rev-parse --show-toplevel 2>/dev/null) -ef $GITHUB_WORKSPACE ]]; then
          echo "::error::This would build empanel from the code under review. Name the action as OWNER/empanel@COMMIT."
          exit 2
        fi
        CGO_ENABLED=0 GOWORK=off go build -buildvcs=false -o "$RUNNER_TEMP/empanel/bin/" ./cmd/empanel

    # A comment's job has the default branch's cache, which every pull request can read, so respond uses none.
    - name: Restore saved calls and runs
      if: inputs.cache == 'true' && inputs.command == 'review'
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/empanel/state/calls
          ${{ runner.temp }}/empanel/state/runs
        key: empanel-${{ github.job }}-${{ inputs.pr }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: empanel-${{ github.job }}-${{ inputs.pr }}-

    - name: Run empanel
      id: review
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        COMMAND: ${{ inputs.command }}
        PR: ${{ inputs.pr }}
        PUBLISH: ${{ inputs.publish }}
        STATUS: ${{ inputs.status }}
        CACHE: ${{ inputs.cache }}
        FAIL_ON: ${{ inputs.fail-on }}
        OVERRIDE_BY: ${{ inputs.override-by }}
        ARGS: ${{ inputs.args }}
      run: |
        refuse() { echo "::error::$1" && exit 2; }
        is_true() {
          case $2 in
            true | True | TRUE) return 0 ;;
            false | False | FALSE) return 1 ;;
            *) refuse "The input $1 must be true or false." ;;
          esac
        }
        is_true cache "$CACHE" || echo "The cache is off."
        export EMPANEL_STATE_DIR=$RUNNER_TEMP/empanel/state
        out=$(mktemp -d "$RUNNER_TEMP/empanel/report.XXXXXX")
        args=(--trust-base --report "json=$out/review.json" --report "sarif=$out/review.sarif" --report "markdown=$out/review.md")
        posts=
        if is_true publish "$PUBLISH"; then posts=1; fi
        case $COMMAND in
          review)
            [[ $PR$ARGS ]] || refuse "This event has no pull request. Set the input pr, or choose the change in args."
            args+=(--incremental ${posts:+--publish})
            if is_true status "$STATUS"; then args+=(--status); fi
            ;;
          respond)
            [[ $posts ]] || refuse "The command respond posts its answers. Leave out the input publish."
            [[ $FAIL_ON ]] || refuse "The command respond needs the input fail-on. Give it the review's."
            if [[ $OVERRIDE_BY ]]; then args+=("--override-by=${OVERRIDE_BY//[[:space:]]/}"); fi
            ;;
          *) refuse "The input command must be review or respond." ;;
        esac
        if [[ $PR ]]; then args+=("--pr=$PR"); fi
        if [[ $FAIL_ON ]]; then args+=("--fail-on=$FAIL_ON"); fi
        while read -r arg; do
          if [[ ${arg%$'\r'} ]]; then args+=("${arg%$'\r'}"); fi
        done <<<"$ARGS"

        code=0
        "$RUNNER_TEMP/empanel/bin/empanel" "$COMMAND" --output "$out/review.txt" "${args[@]}" || code=$?

        # The report quotes the change, so it is printed with the runner's log commands off.
        pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$pause"
        if [[ -f $out/review.txt ]]; then cat "$out/review.txt"; fi
        echo "::$pause::"

        echo "exit-code=$code" >>"$GITHUB_OUTPUT"
        if [[ -s $out/review.json ]]; then
          echo "json=$out/review.json" >>"$GITHUB_OUTPUT"
          if [[ $code == [014] ]]; then echo "sarif=$out/review.sarif" >>"$GITHUB_OUTPUT"; fi
          if [[ ! $posts || $code != [01] ]]; then cat "$out/review.md" >>"$GITHUB_STEP_SUMMARY"; fi
        fi
        exit "$code"

    # Also after a failure or a cancellation: the next run then pays only for what is left.
    - name: Keep saved calls and runs
      if: always() && inputs.cache == 'true' && inputs.command == 'review'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/empanel/state/calls
          ${{ runner.temp }}/empanel/state/runs
        key: empanel-${{ github.job }}-${{ inputs.pr }}-${{ github.run_id }}-${{ github.run_attempt }}
