#!lua flags=allow-oom
-- Forgets delivered and discarded records whose time is up. Replies 1 if there may be more.
--include base lane record waiting

local refs = call('ZRANGE', key('expiring'), '-inf', now, 'BYSCORE', 'LIMIT', 0, args.count)
for _, ref in ipairs(refs) do
  local record = load_ref(ref)
  local lane = lane_of(record.lane)
  pass_turn(record, lane)
  set_job(record, nil)
  lane.kept, lane.turn = lane.kept - 1, max(lane.turn or 0, record.turn)
  call('HDEL', key('event', record.event_id), record.destination)
  call('ZREM', key('expiring'), ref)
  if has_run_long() then break end
end
commit()
return #refs == args.count or has_run_long()
