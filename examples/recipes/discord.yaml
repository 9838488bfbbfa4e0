# yaml-language-server: $schema=../../quotafile/schema.json
#
# Discord's HTTP API, for any number of bots.
# Source: https://docs.discord.com/developers/topics/rate-limits
#
# Discord publishes only the overall limit. Each route has one too, for each
# channel, guild or webhook, and those are learned from the headers.
mode: wait
rules:
  - name: discord
    match: discord.com/api/
    except: &interactions discord.com/api/{version}/interactions/ # outside the overall limit
    per: header:Authorization
    limits:
      - sliding: 50/s

  # Routes such as /channels/{id}/messages. Reads and writes have different limits.
  - name: discord-reads
    match: GET discord.com/api/
    except: &item-reads GET discord.com/api/{version}/{kind}/{id}/{list}/{item}/
    per: [header:Authorization, path]
    replies: &global # going on after one of these gets the IP address banned
      - {status: 429, header: {X-RateLimit-Scope: global}, rule: discord}
      - {status: 429, header: {X-RateLimit-Global: "true"}, rule: discord}

  - name: discord-writes
    match: [POST discord.com/api/, PUT discord.com/api/, PATCH discord.com/api/, DELETE discord.com/api/]
    except: [*interactions, "discord.com/api/{version}/{kind}/{id}/{list}/{item}/"]
    per: [header:Authorization, path]
    replies: *global

  # Routes such as /channels/{id}/messages/{item}, where all the items share a limit.
  - name: discord-item-reads
    match: *item-reads
    per: [header:Authorization, param:id, param:list]
    replies: *global

  - name: discord-item-writes
    match:
      - POST discord.com/api/{version}/{kind}/{id}/{list}/{item}/
      - PUT discord.com/api/{version}/{kind}/{id}/{list}/{item}/
      - PATCH discord.com/api/{version}/{kind}/{id}/{list}/{item}/
      - DELETE discord.com/api/{version}/{kind}/{id}/{list}/{item}/
    except: *interactions
    per: [header:Authorization, param:id, param:list]
    replies: *global
