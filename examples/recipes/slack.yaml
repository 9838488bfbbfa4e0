# yaml-language-server: $schema=../../quotafile/schema.json
#
# Slack's Web API, which counts each method apart for each workspace's token.
# Source: https://docs.slack.dev/apis/web-api/rate-limits
#
# A method's page gives its tier: add those that you call. Some apps outside
# the Marketplace get less for conversations.history and conversations.replies.
#
# The token may be in the header, the body or the URL, so all three are keys.
# Each rule logs once that a request has no value for one of them, which is
# harmless here.
mode: wait
rules:
  # Every method obeys Retry-After, whether or not it is listed below.
  - name: slack
    match: slack.com/api/
    per: &method [header:Authorization, body:token, query:token, path]

  - name: slack-tier-1
    match: slack.com/api/rtm.connect
    per: *method
    limits:
      - sliding: 1/min

  - name: slack-tier-2
    match:
      - slack.com/api/conversations.list
      - slack.com/api/search.messages
      - slack.com/api/users.list
    per: *method
    limits:
      - sliding: 20/min

  - name: slack-tier-3
    match:
      - slack.com/api/chat.delete
      - slack.com/api/chat.update
      - slack.com/api/conversations.history
      - slack.com/api/conversations.replies
      - slack.com/api/reactions.add
    per: *method
    limits:
      - sliding: 50/min

  - name: slack-tier-4
    match:
      - slack.com/api/chat.postEphemeral
      - slack.com/api/users.info
      - slack.com/api/views.open
    per: *method
    limits:
      - sliding: 100/min

  - name: slack-posts
    match: slack.com/api/chat.postMessage
    per: [header:Authorization, body:token, query:token, body:channel, query:channel]
    limits:
      - min_interval: 1s
