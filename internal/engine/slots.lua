-- The leases of other replicas stay in their stored text. b.othersHeld is their sum.

function slots.hold(b, calls)
  b.lease = calls > 0 and { ends = b.now + SLOT_TERM, calls = calls }
end

-- The replica states its count once for a batch, and later ops add to that.
function slots.renew(b)
  if not b.renewed then
    b.renewed = true
    slots.hold(b, held[b.key])
  end
end

function slots.held(b)
  return b.lease and b.lease.calls or 0
end

function slots.inFlight(b)
  return (b.othersHeld or 0) + slots.held(b)
end
