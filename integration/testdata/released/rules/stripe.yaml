# yaml-language-server: $schema=../../quotafile/schema.json
#
# Stripe, for one account in live mode.
# Source: https://stripe.com/docs/rate-limits
#
# Stripe sends no counts, and does not publish its cap on calls in flight. It
# also answers 429 to a lock timeout, which a Feedback function can ignore.
mode: wait
rules:
  - name: stripe
    match: [api.stripe.com, files.stripe.com]
    limits:
      - sliding: 100/s # 25 in test mode

  # A 429 goes to the last rule that matches, so one from search or files holds only those.
  - name: stripe-search
    match: GET api.stripe.com/v1/{resource}/search
    limits:
      - sliding: 20/s

  - name: stripe-file-reads
    match: [GET api.stripe.com/v1/files/, GET files.stripe.com]
    limits:
      - sliding: 20/s

  - name: stripe-file-writes
    match: POST files.stripe.com
    limits:
      - sliding: 20/s
