function lesson.total(l, t)
  return l.inCalls and t.calls or t.cost
end

function lesson.amount(l, calls, cost)
  return l.inCalls and calls or cost
end

function lesson.advance(l, t, now)
  if max(l.count.stop, l.resets) > now then
    allowance.rise(l.count, lesson.total(l, t), now)
  end
  if l.pace.stop > now then
    allowance.rise(l.pace, lesson.total(l, t), now)
  end
end

function lesson.blank()
  return { version = 0, inCalls = false, unsure = 0, resets = 0, learned = 0, ends = 0, notes = '',
    count = allowance.new(0, 0, 0, 0, 0), pace = allowance.new(0, 0, 0, 0, 0) }
end

function lesson.start(b, cost)
  b.tally, b.lesson = b.tally or tally.new(b.now), b.lesson or lesson.blank()
  local l, stop = b.lesson, b.now + TALLY_TERM
  l.pace = allowance.new(lesson.total(l, b.tally) + 1, b.now, lesson.amount(l, 1, cost) * floor(DAY / START_GAP), 1, stop)
  l.unsure, l.learned, l.ends = stop, 0, max(l.ends, stop)
end

function lesson.teach(b, epoch, version, new, keepRoom, mostDebt)
  local standing = b.lesson
  if not b.tally or b.tally.epoch + 0 ~= epoch or (standing and standing.version or 0) ~= version then
    return false
  end
  if keepRoom and standing and standing.pace.stop > b.now and standing.inCalls == new.inCalls then
    new.pace.ceiling, new.pace.from = standing.pace.ceiling, standing.pace.from
  end
  new.pace.ceiling = max(new.pace.ceiling, lesson.total(new, b.tally) - mostDebt)
  new.ends = max(new.ends, b.now + 1)
  b.lesson, new.version = new, version + 1
  lesson.advance(new, b.tally, b.now)
  return true
end
