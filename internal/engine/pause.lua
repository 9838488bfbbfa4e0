function pause.of(b)
  b.pause = b.pause or { stop = 0, strikes = 0 }
  return b.pause
end

function pause.report(b, admitted, answer, left)
  local p = pause.of(b)
  if answer == STOP then
    p.stop = max(p.stop, b.now + left)
  elseif admitted >= p.stop and answer == BACKOFF then
    p.strikes = min(p.strikes + 1, MAX_STRIKES)
    p.stop = b.now + min(floor(SECOND * 2 ^ (p.strikes - 1)), left)
  elseif admitted >= p.stop then
    p.strikes = 0
  end
  return max(p.stop - b.now, 0)
end

function pause.left(b, whole)
  local paused = b.pause and max(b.pause.stop - b.now, 0) or 0
  if whole and whole.pause then
    paused = max(paused, whole.pause.stop - whole.now)
  end
  return paused
end
