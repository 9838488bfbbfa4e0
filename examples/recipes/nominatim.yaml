# yaml-language-server: $schema=../../quotafile/schema.json
#
# OpenStreetMap's public geocoder: one request a second for the whole application.
# It also requires a User-Agent that identifies the application.
# Source: https://operations.osmfoundation.org/policies/nominatim/
mode: wait
rules:
  - name: nominatim
    match: nominatim.openstreetmap.org
    limits:
      # A job that runs regularly, or for more than a day, may send only 4 a minute: use 15s.
      - min_interval: 1s
