"""A context stage: prints the Jira ticket that the branch is named after, as in PAY-7-discounts."""

import base64
import json
import os
import re
import sys
import urllib.error
import urllib.request


def fetch(key: str) -> dict[str, str | None]:
    url, token = os.environ.get("JIRA_URL"), os.environ.get("JIRA_TOKEN")
    if not url or not token:
        sys.exit(f"Set JIRA_URL and JIRA_TOKEN, so that {key} can be read.")
    # Jira Cloud takes a user with an API token, and Data Center a token alone.
    user = os.environ.get("JIRA_USER")
    login = "Basic " + base64.b64encode(f"{user}:{token}".encode()).decode() if user else f"Bearer {token}"
    request = urllib.request.Request(f"{url.rstrip('/')}/rest/api/2/issue/{key}?fields=summary,description")
    request.add_unredirected_header("Authorization", login)
    with urllib.request.urlopen(request, timeout=20) as response:
        fields: dict[str, str | None] = json.load(response)["fields"]
        return fields


def main() -> None:
    # Capitals only, or a branch such as fix-2-bugs would name a ticket.
    found = re.search(r"(?<![A-Za-z0-9])[A-Z][A-Z0-9]+-\d+", json.load(sys.stdin.buffer)["branch"])
    if not found:
        return
    key = found.group()
    try:
        fields = fetch(key)
    except urllib.error.HTTPError as error:
        if error.code != 404:
            sys.exit(f"Jira answered {error.code} for {key}; check JIRA_USER and JIRA_TOKEN.")
        fields = {"summary": "(Jira shows no such ticket to this user.)"}
    except OSError as error:
        sys.exit(f"Jira cannot be reached ({error}); check JIRA_URL.")
    except (ValueError, KeyError):
        sys.exit("The answer is not from Jira's API, and may be a login page; check JIRA_URL.")
    text = f"The change is meant to resolve {key}: {fields['summary']}\n\n{fields.get('description') or ''}"
    sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    main()
