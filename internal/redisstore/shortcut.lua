-- The commonest op is a Take of requests that all fit, on a bucket that has one
-- window and its tally, and nothing else. shortcut.take decides that by editing
-- the stored text, for under two thirds of the general path's work. A test holds
-- it to that path byte for byte.

-- Writing a number is slow, and these are the same for most ops of a batch.
local written, expiresText, lifetime, tallyEndsText

-- It returns the op's result, or nothing if it has changed nothing.
function shortcut.take(op)
  local code, calls, _, key, ruleIndex, cost, flags, secondKey = unpack(op, 1, 8)
  if code ~= TAKE or secondKey or calls == 0 or cost == 0 or (flags ~= 1 and flags ~= 3) or buckets[key] then
    return
  end
  local rule, text = rules[ruleIndex], values[key]
  local limit = rule[1]
  if not rule.oneWindow or values[rule.whole] or buckets[rule.whole] or (not text and limit.kind ~= SLIDING) then
    return
  end

  local amount, expires, used, size, bounds, older = calls * cost, wall + limit.span, 0, 0, false, ''
  local epoch, allCalls, allCost, recent, closes = wallText, calls, amount, calls * THOUSANDTHS, ''
  if text then
    local seen, id, was, fromEdgeCloses, entries, lastText, lastAmountText, at =
      match(text, '^(%d+) 0;(%l%d+) %d+ (%d+)( %d+ %d+ %d+ )(%d+) (%d+) (%d+)()')
    local stop = id == limit.id and find(text, ';', at, true)
    if not stop then
      return
    end
    local tallyEnds, oldEpoch, oldCalls, oldCost, oldRecent = match(text, '^;n (%d+) (%d+) 0 (%d+) (%d+) (%d+)$', stop)
    if not tallyEnds then
      return
    end
    local last, since = lastText + 0, wall - (tallyEnds - TALLY_TERM)
    used, size, bounds, epoch, allCalls, allCost = was + 0, entries + 0, fromEdgeCloses, oldEpoch, oldCalls + calls, oldCost + amount
    if seen + 0 > wall or last <= wall or size == 0 or size >= MAX_ENTRIES or since >= TALLY_TERM or allCost > MOST_TOTAL then
      return
    elseif since < OVERTAKING then
      recent = recent + floor(oldRecent * (OVERTAKING - since) / OVERTAKING)
    end
    if limit.kind ~= SLIDING then
      local edge, closesText = match(bounds, ' (%d+) (%d+) $')
      if edge + 0 <= wall then
        return
      end
      expires, closes = closesText + 0, limit.kind == FIXED and ';c' .. closesText or ''
    end
    while size > 1 do
      local ends, has, after = match(text, '^ (%d+) (%d+)()', at)
      if not ends then
        return
      elseif ends + 0 > wall then
        break
      end
      used, size, at = used - has, size - 1, after
    end
    local lastAmount = lastAmountText + 0
    older = sub(text, at, stop - 1)
    if expires <= last or lastAmount == 0 or (lastAmount < limit.grain and expires - expires % limit.cell == last - last % limit.cell) then
      size, expires, amount = size - 1, max(expires, last), amount + lastAmount
    else
      older = older .. ' ' .. lastText .. ' ' .. lastAmountText
    end
  end
  if used + calls * cost > limit.n then
    return
  end

  if expires ~= written then
    written, expiresText, tallyEndsText = expires, format(' %d ', expires), format(';n %d ', wall + TALLY_TERM)
    lifetime = format('%d', ceil(max(expires - wall, TALLY_TERM) / 1000) + SPARE_TTL_MS)
  end
  local totals = format(' %d %d %d', allCalls, allCost, recent)
  values[key] = wallText .. ' 0;' .. limit.id .. expiresText .. format('%d', used + calls * cost) .. (bounds or ' ' .. wallText .. ' 0 0 ')
    .. format('%d', size + 1) .. expiresText .. format('%d', amount) .. older .. tallyEndsText .. epoch .. ' 0' .. totals
  lifetimes[key] = lifetime
  return ';d;b;t' .. epoch .. totals .. format(' %d', limit.n - used) .. closes
end
