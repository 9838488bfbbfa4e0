# yaml-language-server: $schema=../../quotafile/schema.json
#
# Shopify's REST Admin API, for one app on any number of shops.
# Source: https://shopify.dev/docs/api/admin-rest/usage/rate-limits
mode: wait
rules:
  - name: shopify-rest
    match: "{shop}.myshopify.com/admin/api/"
    except: "{shop}.myshopify.com/admin/api/{version}/graphql.json" # counted apart, by query cost
    per: param:shop
    limits:
      - token_bucket: 2/s # 4/s on Advanced, 20/s on Plus
        burst: 40 # 400 on Plus
    follow: X-Shopify-Shop-Api-Call-Limit # as in 32/40: it also counts the app's other programs
