# yaml-language-server: $schema=../../quotafile/schema.json
#
# OpenAI, for one project. The figures depend on the model and the usage tier:
# replace them with those on your project's limits page.
# Source: https://platform.openai.com/docs/guides/rate-limits
#
# The model and the size of a call are in its body, so the caller gives them:
#   ctx = httpquota.WithLabel(ctx, "model", model)
#   ctx = httpquota.WithCost(ctx, "openai-tokens", max(maxTokens, estimate))
mode: wait
rules:
  - name: openai-requests
    match: api.openai.com/v1/
    per: label:model
    limits:
      - sliding: 500/min

  - name: openai-tokens
    match:
      - POST api.openai.com/v1/chat/completions
      - POST api.openai.com/v1/responses
      - POST api.openai.com/v1/embeddings
    per: label:model
    feedback: off # the headers go to openai-requests, which every call draws on
    limits:
      - sliding: 30,000/min
    costs:
      - match: api.openai.com
        cost: 1,000 # for a call that gives no cost
