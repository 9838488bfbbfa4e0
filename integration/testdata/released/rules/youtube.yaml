# yaml-language-server: $schema=../../quotafile/schema.json
#
# The YouTube Data API, for one Cloud project with the default quota.
# Source: https://developers.google.com/youtube/data/determine_quota_cost
#
# A spent quota is a 403 with the reason quotaExceeded; only a Feedback function
# that reads the body tells that from a lack of permission.
mode: fail-fast # the wait could last until midnight
rules:
  - name: youtube-units
    match:
      - "*.googleapis.com/youtube/v3/"
      - "*.googleapis.com/upload/youtube/v3/"
    except:
      - GET *.googleapis.com/youtube/v3/search
      - POST *.googleapis.com/upload/youtube/v3/videos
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
      - match: PUT */upload/youtube/v3/videos # the pieces of an upload that is already counted
        cost: 0
      - match: [POST *, PUT *, DELETE *]
        cost: 50

  - name: youtube-search
    match: GET *.googleapis.com/youtube/v3/search
    limits:
      - calendar: 100/day
        zone: America/Los_Angeles

  - name: youtube-uploads
    match: POST *.googleapis.com/upload/youtube/v3/videos
    limits:
      - calendar: 100/day
        zone: America/Los_Angeles
