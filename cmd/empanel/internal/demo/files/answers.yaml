# Every answer, delay and figure here is made up for the demo. No model wrote any of it in a review.
version: 1
rules:
  - kind: summary
    text: Checkout now takes a coupon code, looks up its percentage in the database and takes that off the total.
    model: &model scripted/demo
    delay: 700ms
    usage: {input: 1400, output: 60, cost_usd: 0.002}

  - {label: "bug-review #2", attempt: 1, fault: terminated, text: '{"reviewed_files": ["check', delay: 900ms, actions: [read checkout.py]}
  - label: bug-review
    model: *model
    delay: 2s
    actions: [read checkout.py, grep percent_off, read coupons.py]
    usage: &usage {input: 5200, output: 900, cost_usd: 0.011}
    findings:
      - path: checkout.py
        line: 9
        severity: high
        title: The discount is ten times too large
        body: A 20% coupon on an order of 1000 cents gives -1000, so the shop pays the customer. A percentage is divided by 100.
        evidence: return amount - amount * percent_off(db, code) // 10
        suggestion: "    return amount - amount * percent_off(db, code) // 100"
        confidence: 95
  - label: security-review
    model: *model
    delay: 2400ms
    actions: [read coupons.py, grep execute]
    usage: *usage
    findings:
      - path: coupons.py
        line: 5
        end_line: 6
        severity: critical
        title: The coupon code is put into SQL unescaped
        body: The code `' UNION SELECT 10 --` gives any customer a discount, and others like it read any table. Pass it as a parameter.
        evidence: query = f"SELECT percent FROM coupons WHERE code = '{code}'"
        suggestion: |2-
              query = "SELECT percent FROM coupons WHERE code = ?"
              row = db.execute(query, (code,)).fetchone()
        confidence: 95
  - label: guideline-review
    model: *model
    delay: 1500ms
    actions: [read AGENTS.md]
    usage: *usage
    findings:
      - {path: checkout.py, line: 9, severity: medium, title: The total becomes a float, body: AGENTS.md asks for whole cents., evidence: "// 10", confidence: 60}
  - {label: regression-review, model: *model, delay: 1800ms, actions: [grep total], usage: *usage}

  - kind: validate
    model: *model
    delay: 1200ms
    actions: [read checkout.py, read coupons.py]
    usage: {input: 3100, output: 400, cost_usd: 0.006}
    verdicts:
      The discount is ten times too large: {confidence: 95, reason: "percent_off returns a percentage, and line 9 divides by 10."}
      The coupon code is put into SQL unescaped: {confidence: 95, reason: The code reaches the query with no check.}
      The total becomes a float: {confidence: 0, reason: // on two ints gives an int.}

  # The proofs are scripted too, but what they print is not: the host runs them.
  - kind: prove
    model: *model
    delay: 1200ms
    actions: [read checkout.py, read coupons.py]
    usage: {input: 3400, output: 500, cost_usd: 0.007}
    proofs:
      The discount is ten times too large:
        command: python3 -m unittest -q test_discount
        expect: the total is -1000
        files:
          test_discount.py: |
            import sqlite3
            import unittest

            from checkout import total


            class Discount(unittest.TestCase):
                def test_a_fifth_off(self):
                    db = sqlite3.connect(":memory:")
                    self.addCleanup(db.close)
                    db.execute("CREATE TABLE coupons AS SELECT 'SPRING' AS code, 20 AS percent")
                    cents = total(db, [1000], "SPRING")
                    self.assertEqual(cents, 800, f"the total is {cents}")
      The coupon code is put into SQL unescaped:
        command: python3 -m unittest -q test_coupons
        expect: a made-up code gives 10%
        files:
          test_coupons.py: |
            import sqlite3
            import unittest

            from coupons import percent_off


            class Coupons(unittest.TestCase):
                def test_a_code_is_only_a_code(self):
                    db = sqlite3.connect(":memory:")
                    self.addCleanup(db.close)
                    db.execute("CREATE TABLE coupons (code, percent)")
                    percent = percent_off(db, "' UNION SELECT 10 --")
                    self.assertEqual(percent, 0, f"a made-up code gives {percent}%")
