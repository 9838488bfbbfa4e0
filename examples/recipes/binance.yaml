# yaml-language-server: $schema=../../quotafile/schema.json
#
# Binance's spot API, for replicas that leave through one IP address.
# Source: https://developers.binance.com/docs/binance-spot-api-docs/rest-api/limits
#
# Weight is counted for each IP address, whatever the key. With several addresses,
# add "per: label:ip" to the first rule. GET /api/v3/exchangeInfo gives today's limits.
mode: wait
max_pause: 72h # a 418 is a ban of up to three days
rules:
  - name: binance-weight
    match: "*.binance.com/api/"
    limits:
      - calendar: 6,000/min
        zone: UTC
    follow: X-MBX-USED-WEIGHT-1M
    # The first that matches; anything else costs 1. The header makes up for a weight
    # that is too low, but only afterwards: use WithCost for a heavy request.
    costs:
      - match: GET */api/v3/depth # 25 with a limit above 100, 50 above 500, 250 above 1,000
        cost: 5
      - match:
          - GET */api/v3/klines
          - GET */api/v3/uiKlines
          - GET */api/v3/avgPrice
          - GET */api/v3/ticker/24hr?symbol
          - GET */api/v3/ticker/price?symbol
          - GET */api/v3/ticker/bookTicker?symbol
        cost: 2
      - match:
          - GET */api/v3/aggTrades
          - GET */api/v3/ticker/price
          - GET */api/v3/ticker/bookTicker
          - GET */api/v3/order
          - GET */api/v3/orderList
        cost: 4
      - match: ["GET */api/v3/openOrders?symbol", GET */api/v3/openOrderList]
        cost: 6
      - match:
          - GET */api/v3/exchangeInfo
          - GET */api/v3/account/
          - GET */api/v3/allOrders
          - GET */api/v3/allOrderList
          - GET */api/v3/myTrades
        cost: 20
      - match: [GET */api/v3/trades, GET */api/v3/historicalTrades]
        cost: 25
      - match: GET */api/v3/rateLimit/order
        cost: 40
      - match: [GET */api/v3/ticker/24hr, GET */api/v3/openOrders] # for all symbols
        cost: 80

  # New orders are also counted for each account. If an account has several keys,
  # replace the header with a label that names it.
  - name: binance-orders
    match:
      - POST *.binance.com/api/v3/order
      - POST *.binance.com/api/v3/order/cancelReplace
      - POST *.binance.com/api/v3/orderList/
      - POST *.binance.com/api/v3/sor/order
    per: header:X-MBX-APIKEY
    limits:
      - calendar: 100/10s
        zone: UTC
      - calendar: 200,000/day
        zone: UTC
    costs:
      - {match: POST */api/v3/orderList/otoco, cost: 3}
      - {match: POST */api/v3/orderList/, cost: 2}
    follow: X-MBX-ORDER-COUNT-10S
    replies: # these two are about the IP address, so they stop every request
      - {status: 418, rule: binance-weight}
      - {status: 429, body: "-1003", rule: binance-weight}
