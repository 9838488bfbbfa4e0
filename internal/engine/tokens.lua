-- "* 1.0" keeps a product from wrapping round where Lua has integers.

function tokens.timeFor(amount, period, n)
  return min(ceil(amount * 1.0 * period / n), FOREVER)
end

function tokens.owe(l, limit, expired, amount)
  tokens.refill(l, limit, expired)
  if l.debt == 0 then
    l.refilled = expired
  end
  l.debt = l.debt + amount
end

function tokens.refill(l, limit, now)
  local gained = floor(max(now - l.refilled, 0) * 1.0 * limit.refill / limit.window)
  if gained >= l.debt then
    if l.debt > 0 then
      l.from = max(l.from, now - limit.span)
    end
    l.debt = 0
    return
  end
  l.debt, l.refilled = l.debt - gained, l.refilled + tokens.timeFor(gained, limit.window, limit.refill)
end

function tokens.refilledBy(l, limit, now, short)
  local start, debt = l.debt > 0 and l.refilled or now, l.debt
  local position, expires, amount = 1, 0, 0
  for _ = 1, l.size do
    if debt >= short then
      break
    end
    expires, amount, position = stored.entry(l, position)
    if start + tokens.timeFor(debt, limit.window, limit.refill) <= expires then
      start, short, debt = expires, short - debt, 0
    end
    debt = debt + amount
  end
  return start + tokens.timeFor(short, limit.window, limit.refill)
end
