# yaml-language-server: $schema=../../quotafile/schema.json
#
# The YouTube Data API, for one Cloud project with the default quota.
# Source: https://developers.google.com/youtube/data/determine_quota_cost
mode: fail-fast # the wait could last until midnight
rules:
  - name: youtube-units
    match:
      - "*.googleapis.com/youtube/v3/"
      - "*.googleapis.com/upload/youtube/v3/"
    except:
      - GET *.googleapis.com/youtube/v3/search
      - POST *.googleapis.com/upload/youtube/v3/videos
      # The chunks of an upload that is already counted. Google's Go client sends them by POST.
      - &chunks "*.googleapis.com/upload/youtube/v3/?upload_id"
    limits:
      - calendar: 10,000/day
        zone: America/Los_Angeles
    costs: # the first that matches; any other read costs 1
      - match: [POST */youtube/v3/captions, POST */upload/youtube/v3/captions]
        cost: 400
      - match: [PUT */youtube/v3/captions, PUT */upload/youtube/v3/captions]
        cost: 450
      - match: GET */youtube/v3/captions
        cost: 50
      - match: GET */youtube/v3/captions/{id} # a download
        cost: 200
      - match: PUT */upload/youtube/v3/videos # only chunks are sent this way
        cost: 0
      - match: [POST *, PUT *, DELETE *]
        cost: 50
    replies: &spent # only the body tells a spent quota from a lack of permission
      - {status: 403, body: quotaExceeded, pause: reset}

  - name: youtube-search
    match: GET *.googleapis.com/youtube/v3/search
    limits:
      - calendar: 100/day
        zone: America/Los_Angeles
    replies: *spent

  - name: youtube-uploads
    match: POST *.googleapis.com/upload/youtube/v3/videos
    except: *chunks
    limits:
      - calendar: 100/day
        zone: America/Los_Angeles
    replies: *spent
