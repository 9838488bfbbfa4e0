# yaml-language-server: $schema=../../quotafile/schema.json
#
# Stripe, for one account in live mode. It sends no counts and no Retry-After.
# Source: https://stripe.com/docs/rate-limits
#
# The figures for endpoints, payouts, updates and requests in flight are those
# that Stripe's users report. Check them against your account's.
mode: wait
rules:
  - name: stripe
    match: [api.stripe.com, files.stripe.com]
    except: &meter-events POST api.stripe.com/{version}/billing/meter_events # in test mode, remove this line
    limits:
      - sliding: 100/s # 25 in test mode
      - concurrency: 50
    replies:
      # A 429 that gives no reason is a lock timeout on one object, not a rate limit.
      - &lock-timeout {status: 429, header: {Stripe-Rate-Limited-Reason: ""}, ignore: true}
      - &one-object {status: 429, header: {Stripe-Rate-Limited-Reason: resource-specific}, ignore: true}

  # Stripe limits each endpoint. These two rules count all the reads of a resource,
  # such as customers, together, and likewise its writes, which is stricter.
  - name: stripe-reads
    match: GET api.stripe.com/{version}/{resource}/
    except: [&search "GET api.stripe.com/v1/{resource}/search", &files GET api.stripe.com/v1/files/]
    per: param:resource
    limits:
      - sliding: 25/s
    replies: &refusals # any other 429 holds back only the requests of the rule that got it
      - *lock-timeout
      - *one-object
      - {status: 429, header: {Stripe-Rate-Limited-Reason: global-rate}, rule: stripe}
      - {status: 429, header: {Stripe-Rate-Limited-Reason: global-concurrency}, rule: stripe}

  - name: stripe-writes
    match: ["POST api.stripe.com/{version}/{resource}/", "DELETE api.stripe.com/{version}/{resource}/"]
    except: [*meter-events, &payouts POST api.stripe.com/v1/payouts]
    per: param:resource
    limits:
      - sliding: 25/s
    replies: *refusals

  - name: stripe-search
    match: *search
    limits:
      - sliding: 20/s
    replies: *refusals

  - name: stripe-file-reads
    match: [*files, GET files.stripe.com]
    limits:
      - sliding: 20/s
    replies: *refusals

  - name: stripe-file-writes
    match: POST files.stripe.com
    limits:
      - sliding: 20/s
    replies: *refusals

  - name: stripe-payouts
    match: *payouts
    limits:
      - sliding: 15/s
      - concurrency: 30
    replies: *refusals

  - name: stripe-meter-events
    match: *meter-events
    limits:
      - sliding: 1,000/s
    replies: [*lock-timeout, *one-object]

  - name: stripe-payment-intent-updates
    match: POST api.stripe.com/v1/payment_intents/{id}
    per: param:id
    feedback: off
    limits:
      - sliding: 1,000/hour
