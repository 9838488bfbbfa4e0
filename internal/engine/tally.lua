function tally.new(now)
  return { epoch = now, at = now, calls = 0, cost = 0, recent = 0 }
end

function tally.recentAt(t, now)
  local left = OVERTAKING - (now - t.at)
  return left > 0 and floor(t.recent * left / OVERTAKING) or 0
end

function tally.admit(t, now, calls, cost)
  if cost == 0 then
    calls = 0
  end
  t.recent, t.at = tally.recentAt(t, now) + calls * THOUSANDTHS, now
  t.calls, t.cost = t.calls + calls, t.cost + cost
end

function tally.correct(t, counted, calls, cost)
  if t and counted >= t.epoch then
    t.calls, t.cost = max(t.calls + calls, 0), max(t.cost + cost, 0)
  end
end
