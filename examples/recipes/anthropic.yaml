# yaml-language-server: $schema=../../quotafile/schema.json
#
# Anthropic's Messages API, for one organization. There are no figures to fill
# in: each model's rate limits come from the response headers. For several
# organizations, add a label to each "per".
# Source: https://docs.claude.com/en/api/rate-limits
mode: wait
rules:
  - name: anthropic-requests
    match: POST api.anthropic.com/v1/messages
    per: body:model
    visible: body:model
    follow: anthropic-ratelimit-requests-remaining

  # Tokens that are read from the prompt cache are free on most models.
  - name: anthropic-input-tokens
    match: POST api.anthropic.com/v1/messages
    per: body:model
    visible: body:model
    follow: anthropic-ratelimit-input-tokens-remaining
    estimate: text_tokens
    usage:
      sum:
        - field:usage.input_tokens
        - field:usage.cache_creation_input_tokens
        # The first event of a stream has them here instead.
        - field:message.usage.input_tokens
        - field:message.usage.cache_creation_input_tokens

  # A request holds room for its longest answer, and gives back what it did not use.
  - name: anthropic-output-tokens
    match: POST api.anthropic.com/v1/messages
    per: body:model
    visible: body:model
    follow: anthropic-ratelimit-output-tokens-remaining
    estimate: field:max_tokens
    usage: field:usage.output_tokens
