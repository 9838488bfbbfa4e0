# yaml-language-server: $schema=../../quotafile/schema.json
#
# GitHub's REST and GraphQL APIs, for a user's token.
# Source: https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api
#
# A user's tokens share one quota, and an app's tokens rotate. In either case,
# replace header:Authorization with a label that names the account.
# A secondary limit can answer 403 with no header; only a Feedback function
# that reads the body tells that from a lack of permission.
mode: wait
rules:
  # Search, GraphQL and the rest are counted apart, so each takes its own headers.
  - name: github-core
    match: api.github.com
    except: [api.github.com/search/, api.github.com/graphql]
    per: header:Authorization
    limits:
      - fixed: 5,000/hour # 15,000 on Enterprise Cloud, 1,000 in Actions, 60 with no token

  - name: github-search
    match: api.github.com/search/
    except: api.github.com/search/code
    per: header:Authorization
    limits:
      - sliding: 30/min

  - name: github-code-search
    match: api.github.com/search/code
    per: header:Authorization
    limits:
      - sliding: 10/min

  # The hourly points depend on the query, so they are left to GitHub's headers.
  - name: github-graphql
    match: api.github.com/graphql
    per: header:Authorization
    limits:
      - sliding: 2,000/min # a mutation costs 5: use WithCost

  # The secondary limits, which no header reports.
  - name: github-in-flight
    match: api.github.com
    per: header:Authorization
    feedback: off
    limits:
      - concurrency: 100

  # GitHub counts points for each endpoint. One count for all of them is stricter.
  - name: github-points
    match: api.github.com
    except: api.github.com/graphql
    per: header:Authorization
    feedback: off
    limits:
      - sliding: 900/min
    costs:
      - match: [POST api.github.com, PUT api.github.com, PATCH api.github.com, DELETE api.github.com]
        cost: 5

  # This takes every POST for one that creates content.
  - name: github-content
    match: POST api.github.com
    except: api.github.com/graphql
    per: header:Authorization
    feedback: off
    limits:
      - sliding: 80/min
      - sliding: 500/hour
