-- "until" is a word of Lua's, so that field is called "stop".
function allowance.new(ceiling, from, perDay, burst, stop)
  return { ceiling = ceiling, from = from, perDay = perDay, burst = burst, stop = stop }
end

function allowance.rise(a, total, now)
  local gained = floor(max(now - a.from, 0) * 1.0 * a.perDay / DAY)
  if gained >= total + a.burst - a.ceiling then
    a.ceiling, a.from = total + a.burst, max(a.from, now)
  elseif gained > 0 then
    a.ceiling, a.from = a.ceiling + gained, a.from + tokens.timeFor(gained, DAY, a.perDay)
  end
end

function allowance.wait(a, total, now, need)
  local short = total + need - a.ceiling
  if short <= 0 or a.stop <= now then
    return 0
  elseif a.perDay == 0 then
    return a.stop - now
  end
  return max(min(a.from + tokens.timeFor(short, DAY, a.perDay), a.stop) - now, 1)
end
