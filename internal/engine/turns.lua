function turns.ends(d)
  return #d > 0 and d[#d].ends or 0
end

-- A dispenser's array part holds its censuses.
function turns.dropLapsedLines(b)
  for i = #b.dispensers, 1, -1 do
    local d = b.dispensers[i]
    for j = #d, 1, -1 do
      if d[j].ends <= b.now or d[j].lines <= 0 then
        table.remove(d, j)
      end
    end
    if #d == 0 then
      table.remove(b.dispensers, i)
    end
  end
  b.dispensers = b.dispensers[1] and b.dispensers
end

function turns.dispenser(b, priority)
  b.dispensers = b.dispensers or {}
  for _, d in ipairs(b.dispensers) do
    if d.priority == priority then
      return d
    end
  end
  local d = { priority = priority, next = b.now }
  b.dispensers[#b.dispensers + 1] = d
  return d
end

function turns.withdraw(d, t)
  for _, c in ipairs(d) do
    if c.ends == t.ends then
      c.lines, c.cost = c.lines - 1, max(c.cost - t.cost, 0)
      c.front, c.waiting = max(c.front - t.front, 0), max(c.waiting - t.waiting, 0)
    end
  end
end

function turns.checkIn(d, t, now)
  t.ends = max(ceil((now + LINE_TERM) / CENSUS_GAP) * CENSUS_GAP, turns.ends(d))
  if turns.ends(d) < t.ends then
    d[#d + 1] = { ends = t.ends, lines = 0, cost = 0, front = 0, waiting = 0, longest = 0 }
  end
  local c = d[#d]
  c.lines, c.cost, c.front, c.waiting = c.lines + 1, c.cost + t.cost, c.front + t.front, c.waiting + t.waiting
  c.longest = max(c.longest, t.front)
end

function turns.rivals(b, priority)
  local r = { lines = 0, front = 0, longest = 0, cost = 0, above = 0, aboveCost = 0 }
  for _, d in ipairs(b.dispensers or r) do
    local lines, cost, front, longest = 0, 0, 0, 0
    for _, c in ipairs(d) do
      lines, cost, front, longest = lines + c.lines, cost + c.cost, front + c.front, max(longest, c.longest)
    end
    if lines > 0 and d.priority == priority then
      r.lines, r.front, r.longest, r.cost = lines, max(front, lines), longest, ceil(cost / lines)
    elseif lines > 0 and d.priority > priority then
      r.above, r.aboveCost = r.above + front, min(r.aboveCost + front * ceil(cost / lines), MOST_TOTAL)
    end
  end
  return r
end

function turns.ahead(r, s, n)
  local due = r.front
  if s and (n <= 0 or (n == 1 and s.position <= 0)) then
    due = 0
  elseif s then
    due = min(max(s.position + max(s.debt - r.lines, 0) + (n - 1) * r.lines, 0), due)
  end
  return r.above + due, min(r.aboveCost + due * r.cost, MOST_TOTAL)
end
