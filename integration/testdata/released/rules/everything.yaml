# Every key, once at least.
$schema: ../schema.json
mode: wait
max_wait: 30s
max_waiters: 5000
max_pause: 15min
disabled: true
namespace: shop
on_store_error: local-share
replicas: 4
store_timeout: 250ms
rules:
  - name: search
    match:
      - GET api.example.com/search/
      - "{shop}.example.com/find"
    except: GET api.example.com/search/free
    when:
      tier: Gold
    per: [header:Authorization, query:key, param:shop, label:tenant, host, path]
    limits:
      - sliding: 30/1m
      - fixed: 5000/hour
      - calendar: 10000/day
        zone: America/Los_Angeles
      - token_bucket: 2/s
        burst: 40
      - min_interval: 1.5s
      - concurrency: 5
    costs:
      - match: [GET api.example.com/search/code, GET api.example.com/search/blame]
        cost: 10
      - match: GET api.example.com/search/count
        cost: 0
    mode: fail-fast
    max_wait: 2s
    margin: 100ms
    shadow: true
  - name: jobs
    limits:
      - concurrency: 1200
    margin: none
    feedback: off
