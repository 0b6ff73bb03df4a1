#!lua flags=allow-oom
-- Pauses or resumes a lane. Resuming gives its events a fresh deadline and a clean slate.
--include base lane health

local lane = lane_of(args.lane, args.queue)
if args.paused then
  lane.paused = true
else
  if lane.paused then lane.resumed_at, lane.recovered_at = now, now end
  lane.paused, lane.full, lane.held_until, lane.pace, lane.gate = nil, nil, nil, nil, nil
  close_breaker(args.lane, lane)
end
commit()
return pack(lane)
