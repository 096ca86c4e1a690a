version: 1
rules:
  - {label: "bug-review #2", attempt: 1, fault: terminated, text: "Reading pay.py"}
  - {label: regression-review, purpose: run, fault: garbage}
  - kind: review
    label: bug-review
    file: pay.py
    model: scripted/one
    usage: {input: 100, output: 20}
    actions: [read pay.py, search total]
    findings:
      - {path: pay.py, line: 2, severity: high, title: Wrong total, body: It is always 0., evidence: return 0, confidence: 90}
  - kind: validate
    verdicts:
      Wrong total: {confidence: 0, reason: It is meant so.}
      Zero total: {duplicate_of: Wrong total, depends_on: [Wrong total]}
  - kind: recheck
    verdicts:
      Wrong total: {fixed: false}
  - kind: fix
    edits:
      - {path: pay.py, old: return 0, new: return sum(items)}
      - {path: docs/new.md, new: "Totals add up.\n"}
