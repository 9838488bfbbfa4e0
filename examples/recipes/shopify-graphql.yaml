# yaml-language-server: $schema=../../quotafile/schema.json
#
# Shopify's GraphQL Admin API, for one app on any number of shops. Each query
# is admitted on a guess, and settled at the cost that its response reports.
# Source: https://shopify.dev/docs/apps/build/apis/graphql-admin/rate-limits
#
# If you know what a query asks for, say so:
#   ctx = httpquota.WithCost(ctx, "shopify-graphql", points)
mode: wait
rules:
  - name: shopify-graphql
    match: POST {shop}.myshopify.com/admin/api/{version}/graphql.json
    per: param:shop
    limits:
      # Shopify wants room for the most that a query could cost. A burst of half
      # its bucket (throttleStatus.maximumAvailable) leaves the rest for that.
      - token_bucket: 100/s # 200/s on Advanced, 1,000/s on Plus
        burst: 500
    costs:
      - match: "*.myshopify.com"
        cost: 100 # the guess
    usage: field:extensions.cost.actualQueryCost
    replies:
      # A refusal is a 200. It shows that Shopify's bucket is lower than this
      # one, so charge it a whole burst, and wait for that to refill.
      - {status: 200, body: '"THROTTLED"', cost: 500}
