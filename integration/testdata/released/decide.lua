-- Applies one replica's batch of operations, atomically and at most once.
-- Package memstore does the same in Go, but for the shortcut, and explains the
-- arithmetic. docs/storage.md describes the stored values.
--
-- KEYS[1]  the replica's last reply; the other keys are buckets
-- ARGV[1]  the batch in JSON, as codec.go writes it
-- Returns "<time>;<result of op 1>;<result of op 2>...", or "<time>" alone if
-- nothing was applied.
--
-- Numbers are doubles. Times are whole microseconds, written with %d because
-- every other conversion keeps only 14 digits.

local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max
local format, match, find, sub = string.format, string.match, string.find, string.sub

local SECOND, FOREVER, UNLIMITED = 1000000, 3153600000000000, 9007199254740991
local PRECISION, MAX_ENTRIES = 64, 128
local SLOT_TERM, FLIGHT_TERM, TICKET_TERM, RESET_SLACK = 10 * SECOND, 3 * SECOND, 1.5 * SECOND, 2 * SECOND
local PROBE_TERM, PROVIDER_TERM, PROBE_DUE, MAX_STRIKES = 5 * SECOND, 120 * SECOND, 1, 7
local REPLY_TTL_MS, SPARE_TTL_MS = '10000', 1000
local TAKE, QUEUE, RESTAMP, CANCEL, SETTLE, REPORT, INSPECT, RESET, PAUSE, RESUME = 1, 2, 4, 5, 6, 7, 8, 9, 10, 11
local UNKNOWN, FINE, STOP, BACKOFF = 0, 1, 2, 3
local NONE, SPENT, PAUSED, BUSY, PENDING, TURN = 0, 1, 2, 3, 4, 5

local me, seq, validFrom, validUntil, rules, held, ops = unpack(cjson.decode(ARGV[1]))
local time = redis.call('TIME')
local wall = time[1] * SECOND + time[2]
local wallText = format('%d', wall)
local stored = redis.call('MGET', unpack(KEYS))

local lastSeq, lastReply = match(stored[1] or '', '^(%d+) (%d.*)')
if lastSeq and tonumber(lastSeq) >= tonumber(seq) then
  return lastReply
end
if wall < validFrom or (validUntil > 0 and wall >= validUntil) then
  return wallText -- the calendar resets in the batch are for another time
end

-- MGET reads a key of another type as missing, and SET would destroy it.
local missing = {}
for key = 2, #KEYS do
  if not stored[key] and held[key] >= 0 then
    missing[#missing + 1] = KEYS[key]
  end
end
if #missing > 0 and redis.call('EXISTS', unpack(missing)) > 0 then
  for key = 2, #KEYS do
    if not stored[key] and redis.call('EXISTS', KEYS[key]) > 0 then
      stored[key] = 'foreign'
    end
  end
end

for i = 1, #rules do
  local fields = rules[i]
  local rule = { whole = fields[1], slots = fields[2], shadow = fields[3] == 1, limits = {}, probes = fields[2] == 0 and #fields == 3 }
  for j = 4, #fields do
    local id, n, refillRate, window, margin, span, resets = unpack(fields[j])
    rule.limits[j - 3] = { id = id, kind = sub(id, 1, 1), n = n, refill = refillRate, window = window, margin = margin,
      span = span, resets = resets, grain = floor(n / PRECISION), cell = max(floor(span / PRECISION), 1) }
  end
  rules[i] = rule
end

local results, buckets = { wallText }, {}
local lifetimes = {} -- for each key that has changed, its TTL, or false to delete it

local function commit()
  local reply = table.concat(results, ';')
  -- Redis has no rollback. If it is going to refuse writes, it refuses this first one.
  redis.call('SET', KEYS[1], seq .. ' ' .. reply, 'PX', REPLY_TTL_MS)
  for key, lifetime in pairs(lifetimes) do
    if lifetime then
      redis.call('SET', KEYS[key], stored[key], 'PX', lifetime)
    else
      redis.call('DEL', KEYS[key])
    end
  end
  return reply
end

---- The shortcut

local flightLease = format(';h%s %d ', me, wall + FLIGHT_TERM)

-- shortcut takes calls that all fit, on a bucket with one window and nothing
-- else but leases. That is most calls, and editing the text costs half as much
-- as take, which is right for any op. If it returns false it has changed nothing.
local function shortcut(op)
  local verb, calls, _, line, key, ruleIndex, cost, feedback, secondKey = unpack(op, 1, 9)
  if verb ~= TAKE or calls == 0 or line ~= 0 or cost == 0 or secondKey or buckets[key] then
    return false
  end
  local rule = rules[ruleIndex]
  local limit = rule.limits[1]
  if #rule.limits ~= 1 or rule.shadow or rule.slots > 0 or stored[rule.whole] or buckets[rule.whole] then
    return false
  end
  local text, amount, expires = stored[key], calls * cost, wall + limit.span
  local used, size, bounds, older, leases, idle = amount, 1, false, '', '', 0
  if text then
    -- "<seen> 0;<id> <idle> <used> <from> <edge> <closes> <size> <newest entry><older entries>;<lease>..."
    local seen, id, was, fromEdgeCloses, edge, closes, entries, lastText, lastAmount, at =
      match(text, '^(%d+) 0;([sfc]%d+) %d+ (%d+)( %d+ (%d+) (%d+) )(%d+) (%d+) (%d+)()')
    if id ~= limit.id or seen + 0 > wall or entries + 0 >= MAX_ENTRIES then
      return false
    end
    local last, stop = lastText + 0, find(text, ';', at, true)
    if limit.kind ~= 's' then
      if edge + 0 <= wall then
        return false
      end
      expires = closes + 0
    end
    if last > wall then
      used, size, bounds = was + amount, entries + 0, fromEdgeCloses
      while size > 1 do
        local ends, has, after = match(text, '^ (%d+) (%d+)()', at)
        if not ends then
          return false
        elseif ends + 0 > wall then
          break
        end
        used, size, at = used - has, size - 1, after
      end
      older = sub(text, at, stop and stop - 1 or -1)
      local cell = limit.cell
      if expires <= last or lastAmount == '0' or (expires - expires % cell == last - last % cell and lastAmount + 0 < limit.grain) then
        expires, amount = max(expires, last), amount + lastAmount
      else
        size, older = size + 1, older .. ' ' .. lastText .. ' ' .. lastAmount
      end
    end
    while stop do
      local replica, ends, after = match(text, '^;h(%w+) (%d+) %d+()', stop)
      if not replica then
        return false
      elseif replica ~= me and ends + 0 > wall then
        leases, idle = leases .. sub(text, stop, after - 1), max(idle, ends + 0)
      end
      stop = after <= #text and after
    end
  elseif limit.kind ~= 's' then
    return false
  end
  if used > limit.n then
    return false
  end
  held[key] = held[key] + calls * feedback
  if held[key] > 0 then
    leases, idle = leases .. flightLease .. format('%d', held[key]), max(idle, wall + FLIGHT_TERM)
  end
  local expiresText = format(' %d ', expires)
  stored[key] = wallText .. ' 0;' .. limit.id .. expiresText .. format('%d', used) .. (bounds or ' ' .. wallText .. ' 0 0 ')
    .. format('%d', size) .. expiresText .. format('%d', amount) .. older .. leases
  lifetimes[key] = format('%d', (max(idle, expires) - wall) / 1000 + SPARE_TTL_MS)
  return true
end

-- Merely defining the functions below takes a quarter of a small batch's time.
while #results <= #ops and shortcut(ops[#results]) do
  results[#results + 1] = ''
end
if #results > #ops then
  return commit()
end

---- Ledgers. The log's last entry is kept apart from the text of the older ones.

local function refillTime(limit, tokens)
  return min(ceil(tokens * limit.window / limit.refill), FOREVER)
end

local function refill(l, limit, now)
  local tokens = floor(max(now - l.refilled, 0) * limit.refill / limit.window)
  if tokens >= l.debt then
    if l.debt > 0 then
      l.from = max(l.from, now - limit.span)
    end
    l.debt = 0
  else
    l.debt, l.refilled = l.debt - tokens, l.refilled + refillTime(limit, tokens)
  end
end

local function markIdle(l, limit)
  l.idle = l.size > 0 and l.expires or 0
  if limit.kind == 't' and l.used + l.debt > 0 then
    l.idle = max(l.idle, l.refilled) + refillTime(limit, l.used + l.debt)
  end
end

-- entryAt returns the entry at a position in the log, and the next position.
local function entryAt(l, position)
  if position > #l.older then
    return l.expires, l.amount, position + 1
  end
  local expires, amount, after = match(l.older, '^ (%d+) (%d+)()', position)
  return expires + 0, amount + 0, after
end

local function advance(l, limit, now)
  local position = 1
  while l.size > 0 do
    local expires, amount, after = entryAt(l, position)
    if expires > now then
      break
    end
    position, l.size, l.used = after, l.size - 1, l.used - amount
    if limit.kind == 't' then
      refill(l, limit, expires)
      if l.debt == 0 then
        l.refilled = expires
      end
      l.debt = l.debt + amount
    end
  end
  if position > 1 then
    l.older = sub(l.older, position)
  end
  if l.debt > 0 then
    refill(l, limit, now)
  end
  markIdle(l, limit)
end

local function ledgerWait(l, limit, now, need)
  local short = need - (limit.n - l.used - l.debt)
  if short <= 0 then
    return 0
  end
  local position, expires, amount = 1, 0, 0
  if limit.kind ~= 't' then
    for _ = 1, l.size do
      expires, amount, position = entryAt(l, position)
      short = short - amount
      if short <= 0 then
        return expires - now
      end
    end
    return max(l.idle - now, 0) + limit.span
  end
  local start, debt = l.debt > 0 and l.refilled or now, l.debt
  for _ = 1, l.size do
    if debt >= short then
      break
    end
    expires, amount, position = entryAt(l, position)
    if start + refillTime(limit, debt) <= expires then
      start, short, debt = expires, short - debt, 0
    end
    debt = debt + amount
  end
  return min(max(start + refillTime(limit, short) - now, 1), FOREVER)
end

local function expiry(l, limit, admitted)
  return admitted < l.edge and l.closes or admitted + limit.span
end

local function record(l, limit, expires, amount)
  local cell = limit.cell
  if l.size > 0 and (l.size >= MAX_ENTRIES or expires <= l.expires or l.amount == 0
      or (l.amount < limit.grain and expires - expires % cell == l.expires - l.expires % cell)) then
    l.expires, l.amount = max(l.expires, expires), l.amount + amount
  else
    if l.size > 0 then
      l.older = l.older .. format(' %d %d', l.expires, l.amount)
    end
    l.size, l.expires, l.amount = l.size + 1, expires, amount
  end
  l.used = l.used + amount
  markIdle(l, limit)
end

local function compact(l, limit)
  local old, position = { older = l.older, expires = l.expires, amount = l.amount }, 1
  local size = l.size
  l.size, l.used, l.older = 0, 0, ''
  for _ = 1, size do
    local expires, amount, after = entryAt(old, position)
    record(l, limit, expires, amount)
    position = after
  end
end

local function chargeLedger(l, limit, b, amount)
  if amount == 0 then
    return
  end
  local now, empty = b.now, l.size == 0 and l.debt == 0
  if limit.kind == 'c' and (empty or now >= l.edge) then
    local i = 1
    while limit.resets[i] <= wall + limit.margin do
      i = i + 1
    end
    local reset = limit.resets[i] + b.skew
    l.from, l.edge, l.closes = now, reset - limit.margin, reset + limit.margin
  elseif limit.kind == 'f' and empty then
    l.from, l.edge, l.closes = now, now + limit.window - limit.margin, now + limit.span
  elseif empty then
    l.from, l.refilled = now, 0
  end
  if l.size >= MAX_ENTRIES then
    compact(l, limit)
  end
  record(l, limit, expiry(l, limit, now), amount)
end

local function remove(l, limit, now, admitted, amount)
  local due, position = expiry(l, limit, admitted), 1
  if admitted < l.from or due <= now then
    return 0
  end
  for i = 1, l.size do
    local expires, has, after = entryAt(l, position)
    if expires >= due then
      amount = min(amount, has)
      if i == l.size then
        l.amount = has - amount
      else
        l.older = sub(l.older, 1, position - 1) .. format(' %d %d', expires, has - amount) .. sub(l.older, after)
      end
      l.used = l.used - amount
      return amount
    end
    position = after
  end
  return 0
end

local function refund(l, limit, now, admitted, amount)
  amount = amount - remove(l, limit, now, admitted, amount)
  if admitted >= l.from and now - admitted < limit.window then
    l.debt = max(l.debt - amount, 0)
  end
end

local function cancel(l, limit, now, admitted, amount)
  refund(l, limit, now, admitted, amount)
  if limit.kind ~= 'f' or admitted >= l.edge or admitted + limit.span ~= l.closes or now >= l.closes then
    return
  elseif l.used == 0 then
    l.size, l.older = 0, ''
  else
    local others = remove(l, limit, now, admitted, l.used)
    l.edge, l.closes = min(l.edge, now), now + limit.span
    record(l, limit, l.closes, others)
  end
end

---- Buckets. A bucket's array part holds its ledgers.

local suspect = 0 -- the key to blame if an op fails

local function newProvider()
  return { pausedUntil = 0, strikes = 0, probe = 0, remaining = 0, doubt = 0, resets = 0 }
end

local function readSection(b, text, id, idle, at, stop)
  local kind = sub(id, 1, 1)
  if kind == 'f' or kind == 's' or kind == 'c' or kind == 't' or kind == 'i' then
    local used, from, x, y, size, expires, amount, after =
      match(text, '^ (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)()', at)
    local l = { id = id, idle = idle, used = used + 0, from = from + 0, edge = 0, closes = 0, debt = 0, refilled = 0,
      size = size + 0, expires = expires + 0, amount = amount + 0, older = sub(text, after, stop), limit = false }
    if kind == 't' then
      l.debt, l.refilled = x + 0, y + 0
    else
      l.edge, l.closes = x + 0, y + 0
    end
    b[#b + 1] = l
  elseif kind == 'q' then
    local priority, served, front, cost, waiting = match(text, '^ (%-?%d+) (%d+) (%d+) (%d+) (%d+)', at)
    b.tickets = b.tickets or {}
    b.tickets[#b.tickets + 1] = { replica = sub(id, 2), expires = idle, priority = priority + 0,
      served = served + 0, front = front + 0, cost = cost + 0, waiting = waiting + 0 }
  elseif kind == 'p' then
    local pausedUntil, strikes, probe, remaining, doubt, resets = match(text, '^ (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)', at)
    b.provider = { pausedUntil = pausedUntil + 0, strikes = strikes + 0, probe = probe + 0,
      remaining = remaining + 0, doubt = doubt + 0, resets = resets + 0 }
  else -- another replica's lease, or a section from a later release
    if kind == 'h' then
      b.others = b.others + match(text, '^ (%d+)', at)
    end
    b.kept, b.idle = b.kept .. format(';%s %d', id, idle) .. sub(text, at, stop), max(b.idle, idle)
  end
end

local myLease = 'h' .. me

local function open(key)
  suspect = key
  local b, text = buckets[key], stored[key]
  if b then
    return b
  end
  b = { now = wall, skew = 0, held = max(held[key], 0), others = 0, term = FLIGHT_TERM, kept = '', idle = 0 }
  if text then
    local seen, skew, start = match(text, '^(%d+) (%d+)();', 1)
    b.skew = skew + max(seen - wall, 0)
    b.now = wall + b.skew
    while start do
      local id, idle, at = match(text, '^;(%l%w*) (%d+)()', start)
      start = find(text, ';', at, true)
      idle = idle + 0
      if idle > b.now and id ~= myLease then
        readSection(b, text, id, idle, at, start and start - 1 or -1)
      end
    end
  end
  local p = b.provider
  if p then
    p.doubt = min(p.doubt, b.others + b.held)
    if p.resets > 0 and p.resets <= b.now then
      if p.remaining <= p.doubt then
        p.pausedUntil, p.probe = max(p.pausedUntil, p.resets), PROBE_DUE
      end
      p.remaining, p.doubt, p.resets = 0, 0, 0
    end
  end
  buckets[key] = b
  return b
end

local function ledger(b, limit)
  for i = 1, #b do
    local l = b[i]
    if l.id == limit.id then
      if l.limit ~= limit then
        l.limit = limit
        advance(l, limit, b.now)
      end
      return l
    end
  end
  local l = { id = limit.id, idle = 0, used = 0, from = 0, edge = 0, closes = 0, debt = 0, refilled = 0,
    size = 0, expires = 0, amount = 0, older = '', limit = limit }
  b[#b + 1] = l
  return l
end

local function save(key, b)
  local text, idle, now = '', b.idle, b.now
  for i = 1, #b do
    local l = b[i]
    if l.idle > now then
      idle = max(idle, l.idle)
      text = text .. format(';%s %d %d %d %d %d %d %d %d', l.id, l.idle, l.used, l.from,
        l.edge + l.debt, l.closes + l.refilled, l.size, l.expires, l.amount) .. l.older
    end
  end
  if b.held > 0 then
    idle = max(idle, now + b.term)
    text = text .. format(';%s %d %d', myLease, now + b.term, b.held)
  end
  if b.tickets then
    for _, t in ipairs(b.tickets) do
      idle = max(idle, t.expires)
      text = text .. format(';q%s %d %d %d %d %d %d', t.replica, t.expires, t.priority, t.served, t.front, t.cost, t.waiting)
    end
  end
  local p = b.provider
  local last = p and max(p.pausedUntil, p.resets) or 0
  if last > 0 and last + PROVIDER_TERM > now then
    idle = max(idle, last + PROVIDER_TERM)
    text = text .. format(';p %d %d %d %d %d %d %d', last + PROVIDER_TERM,
      p.pausedUntil, p.strikes, p.probe, p.remaining, p.doubt, p.resets)
  end
  if idle > now then
    stored[key] = format('%s %d', wallText, b.skew) .. text .. b.kept
    lifetimes[key] = format('%d', ceil((idle - now) / 1000) + SPARE_TTL_MS)
  elseif stored[key] then
    lifetimes[key] = false
  end
end

---- Tickets

local function myTicket(b)
  for i, t in ipairs(b.tickets or {}) do
    if t.replica == me then
      return t, i
    end
  end
end

local function renew(b, t)
  b.tickets = b.tickets or {}
  local least = -1
  for _, other in ipairs(b.tickets) do
    if other.replica ~= me and other.priority == t.priority and (least < 0 or other.served < least) then
      least = other.served
    end
  end
  local old, i = myTicket(b)
  if old and t.front > 0 and old.priority == t.priority then
    t.served, b.tickets[i] = max(old.served, least - old.front), t
    return
  end
  if old then
    table.remove(b.tickets, i)
  end
  if t.front > 0 then
    t.served, b.tickets[#b.tickets + 1] = max(least, 0), t
  end
end

local function ahead(c, priority, n)
  local b, calls, cost = c.bucket, 0, 0
  local mine, place = myTicket(b)
  for i, t in ipairs(b.tickets) do
    if i ~= place and t.priority >= priority then
      local due = t.front
      if c.passing and t.priority == priority then
        due = 0
      elseif mine and t.priority == priority and mine.priority == priority then
        due = min(max(mine.served + n - t.served - (i > place and 1 or 0), 0), due)
      end
      calls, cost = calls + due, cost + due * t.cost
    end
  end
  return calls, cost
end

---- Claims: a bucket, with the rule, cost and feedback flag of a call on it.

local function claimAt(op, i)
  local rule = rules[op[i + 1]]
  local paused = 0
  if rule.whole > 0 and (stored[rule.whole] or buckets[rule.whole]) then
    local whole = open(rule.whole)
    paused = whole.provider and max(whole.provider.pausedUntil - whole.now, 0) or 0
  end
  local b = open(op[i])
  local p, cost, feedback = b.provider, op[i + 2], op[i + 3] == 1
  if rule.slots > 0 then
    b.term = SLOT_TERM
  end
  if not p then
    return { bucket = b, rule = rule, cost = cost, feedback = feedback, paused = paused }
  end
  return { bucket = b, rule = rule, cost = cost, feedback = feedback, paused = max(paused, p.pausedUntil - b.now),
    counted = p.resets > 0 and cost > 0, probing = p.probe > 0 and feedback and rule.probes }
end

local function free(c)
  local b, limits, calls, cost = c.bucket, c.rule.limits, UNLIMITED, UNLIMITED
  for i = 1, #limits do
    local limit = limits[i]
    local l = ledger(b, limit)
    if limit.kind == 'i' then
      calls = min(calls, limit.n - l.used)
    else
      cost = min(cost, limit.n - l.used - l.debt)
    end
  end
  if c.rule.slots > 0 then
    calls = min(calls, c.rule.slots - b.others - b.held)
  end
  if c.counted then
    calls = min(calls, b.provider.remaining - b.provider.doubt)
  end
  if c.probing then
    calls = min(calls, b.provider.probe > b.now and 0 or 1)
  end
  return c.paused > 0 and 0 or calls, cost
end

local function room(c, want, priority)
  local freeCalls, freeCost = free(c)
  local low, high = 0, max(min(want, freeCalls, c.cost > 0 and floor(freeCost / c.cost) or want), 0)
  if not c.bucket.tickets then
    return high
  end
  while low < high do
    local n = ceil((low + high) / 2)
    local calls, cost = ahead(c, priority, n)
    if n + calls <= freeCalls and (c.cost == 0 or n * c.cost + cost <= freeCost) then
      low = n
    else
      high = n - 1
    end
  end
  return low
end

local function charge(c, n)
  local b, limits = c.bucket, c.rule.limits
  for i = 1, #limits do
    local limit = limits[i]
    chargeLedger(ledger(b, limit), limit, b, limit.kind == 'i' and n or n * c.cost)
  end
  if c.feedback or c.rule.slots > 0 then
    b.held = b.held + n
  end
  if c.counted then
    b.provider.remaining = b.provider.remaining - n
  end
  if c.probing then
    b.provider.probe = b.now + PROBE_TERM
  end
end

local function claimWait(c, calls, cost)
  local longest, index = 0, 0
  for i, limit in ipairs(c.rule.limits) do
    if limit.kind == 'i' or c.cost > 0 then
      local wait = ledgerWait(ledger(c.bucket, limit), limit, c.bucket.now, limit.kind == 'i' and calls or cost)
      if wait > longest then
        longest, index = wait, i - 1
      end
    end
  end
  return longest, index
end

local function obstacle(c, priority)
  local b, paused = c.bucket, c.paused
  if c.counted and b.provider.remaining <= 0 then
    paused = max(paused, b.provider.resets - b.now)
  end
  local wait, index = claimWait(c, 1, c.cost)
  if paused > 0 and paused >= wait then
    return PAUSED, 0, paused
  elseif wait > 0 then
    return SPENT, index, wait
  elseif c.rule.slots > 0 and b.others + b.held >= c.rule.slots then
    return BUSY, 0, 0
  elseif free(c) <= 0 then
    return PENDING, 0, 0
  elseif room(c, 1, priority) > 0 then
    return NONE, 0, 0
  end
  local calls, cost = ahead(c, priority, 1)
  wait = claimWait(c, 1 + calls, c.cost + cost)
  for _, t in ipairs(b.tickets) do
    wait = min(wait, t.expires - b.now)
  end
  return TURN, 0, wait
end

---- Verbs. An op is a verb, three arguments, and key, rule, cost, feedback for each charge.

local FIRST_CHARGE, CHARGE_SIZE = 5, 4

local function standing(b, charged, cause, index, wait, listening, remaining, resetIn)
  return format(' %d %d %d %d %d %d %d %d', b.skew, charged, cause, index, wait, listening and 1 or 0, remaining, resetIn)
end

-- take answers with the empty string when all calls go and there is no more to say.
local function take(op)
  local calls, priority = op[2], op[3]
  local claims, granted, plain = {}, calls, calls > 0
  for i = FIRST_CHARGE, #op, CHARGE_SIZE do
    claims[#claims + 1] = claimAt(op, i)
  end
  local line = claims[math.abs(op[4])]
  if line and line.bucket.stalled then
    local result = '0'
    for _, c in ipairs(claims) do
      result = result .. standing(c.bucket, 0, NONE, 0, 0, false, 0, 0)
    end
    return result
  end
  for i = 1, #claims do
    local c = claims[i]
    if op[4] < 0 and c ~= line then
      c.passing = true
    end
    if not c.rule.shadow then
      granted = room(c, granted, priority)
    end
    if granted < calls or c.rule.shadow or c.bucket.provider or c.bucket.skew > 0 then
      plain = false
    end
  end
  local ticket, place
  if line then
    ticket, place = myTicket(line.bucket)
  end
  if ticket then
    ticket.served, ticket.front, ticket.waiting = ticket.served + granted, ticket.front - granted, ticket.waiting - granted
    if ticket.front <= 0 then
      table.remove(line.bucket.tickets, place)
    end
  end
  if plain then
    for i = 1, #claims do
      charge(claims[i], granted)
    end
    return ''
  end
  local result = format('%d', granted)
  for _, c in ipairs(claims) do
    local b, n, cause, index, wait = c.bucket, granted, NONE, 0, 0
    if c.rule.shadow then
      n = room(c, n, priority)
    end
    if n > 0 then
      charge(c, n)
    end
    if n < calls or calls == 0 then
      cause, index, wait = obstacle(c, priority)
    end
    if c == line and cause ~= NONE then
      b.stalled = true
      if ticket then
        ticket.cost = c.cost
      end
    end
    local p = b.provider or newProvider()
    local listening = p.strikes > 0 or (p.probe > 0 and c.rule.probes) or (p.doubt > 0 and p.remaining <= 2 * p.doubt)
    result = result .. standing(b, n, cause, index, wait, listening, p.remaining, max(p.resets - b.now, 0))
  end
  return result
end

local function answer(p, now, admitted, said, pause)
  if said == STOP then
    p.pausedUntil, p.probe = max(p.pausedUntil, now + pause), PROBE_DUE
  elseif admitted < p.pausedUntil then
    return
  elseif said == BACKOFF then
    p.strikes = min(p.strikes + 1, MAX_STRIKES)
    p.pausedUntil, p.probe = now + min(SECOND * 2 ^ (p.strikes - 1), pause), PROBE_DUE
  elseif said == FINE then
    p.strikes, p.probe = 0, 0
  elseif p.probe > 0 then
    p.probe = PROBE_DUE
  end
end

local function count(p, now, admitted, remaining, resetIn, inFlight)
  if admitted + resetIn > p.resets + RESET_SLACK then
    p.resets = 0
  end
  local available = remaining - inFlight
  if p.resets > 0 then
    available = min(available, p.remaining - p.doubt)
  end
  if p.resets == 0 or remaining < p.remaining then
    p.remaining, p.resets = remaining, now + resetIn
  end
  p.doubt = p.remaining - available
end

local function correct(c, verb, admitted)
  local b, now = c.bucket, c.bucket.now
  for _, limit in ipairs(c.rule.limits) do
    local l, amount = ledger(b, limit), c.cost
    if limit.kind == 'i' then
      amount = verb == SETTLE and 0 or 1
    end
    if amount < 0 then
      refund(l, limit, now, admitted, -amount)
    elseif amount > 0 then
      if verb ~= SETTLE then
        cancel(l, limit, now, admitted, amount)
      end
      if verb ~= CANCEL then
        chargeLedger(l, limit, b, amount)
      end
    end
    markIdle(l, limit)
  end
  if verb == CANCEL and c.feedback then
    answer(b.provider, now, admitted, UNKNOWN, 0)
  end
end

local function usage(c)
  local b, p, waiters = c.bucket, c.bucket.provider, 0
  for _, t in ipairs(b.tickets or {}) do
    waiters = waiters + t.waiting
  end
  local result = format('%d %d %d %d %d', c.paused, p.remaining, max(p.resets - b.now, 0), b.others + b.held, waiters)
  for _, limit in ipairs(c.rule.limits) do
    local l = ledger(b, limit)
    result = result .. format(' %d %d', l.used + l.debt, ledgerWait(l, limit, b.now, limit.n))
  end
  return result
end

local function amend(op)
  local verb, args, admitted, result = op[1], op[2], op[3], '0'
  for i = FIRST_CHARGE, #op, CHARGE_SIZE do
    local c = claimAt(op, i)
    local b, at, paused = c.bucket, admitted[(i - FIRST_CHARGE) / CHARGE_SIZE + 1], 0
    local known = b.provider
    b.provider = known or newProvider()
    local p = b.provider
    if verb == QUEUE then
      b.stalled = false
      renew(b, { replica = me, expires = b.now + TICKET_TERM, priority = args[1], front = args[2], waiting = args[3], cost = c.cost })
    elseif verb == RESTAMP or verb == CANCEL or verb == SETTLE then
      correct(c, verb, at)
    elseif verb == REPORT then
      answer(p, b.now, at, args[1], args[2])
      if args[3] > 0 and args[4] > 0 then
        count(p, b.now, at, args[3], args[4], max(b.others + b.held - (c.rule.slots > 0 and 1 or 0), 0))
      end
      paused = max(p.pausedUntil - b.now, 0)
    elseif verb == INSPECT then
      return usage(c)
    elseif verb == RESET then
      for j = #b, 1, -1 do
        b[j] = nil
      end
      p.remaining, p.doubt, p.resets = 0, 0, 0
    elseif verb == PAUSE then
      p.pausedUntil = max(p.pausedUntil, b.now + args[1])
    elseif verb == RESUME then
      b.provider = nil
    end
    result = result .. standing(b, 0, paused > 0 and PAUSED or NONE, 0, paused, false, 0, 0)
  end
  return result
end

---- The rest of the batch

for i = #results, #ops do
  local op, ok, result = ops[i], true, ''
  if not shortcut(op) then
    -- A value that we cannot read fails the ops on its bucket, and no others.
    ok, result = pcall(op[1] == TAKE and take or amend, op)
  end
  results[i + 1] = ok and result or '!' .. suspect
end
for key, b in pairs(buckets) do
  save(key, b)
end
return commit()
