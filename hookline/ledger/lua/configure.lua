#!lua flags=allow-oom
-- Publishes limits from the settings, and applies them to lanes that already exist.
--
--   args.limits  A map from lane name to `Limits` (ledger/records.py). '*' is the default.
--
-- Replies with nil.
--include base lane health

for name, limits in pairs(args.limits) do
  limits.v = FORMAT
  local old = decode_limits(call('HGET', key('limits'), name)) or {}
  call('HSET', key('limits'), name, pack(limits))
  -- A shorter retention expires marks at once, so have them all swept now. See sweep_marks.lua.
  if old.keep and limits.keep < old.keep then call('HSET', key('mark_sweep'), 'owed', 2 ^ 31) end
  if name == '*' and limits.outcome_routes then
    call('SET', key('outcome_routes'), pack(limits.outcome_routes))
  elseif name == '*' then
    call('DEL', key('outcome_routes'))
  elseif name:find('/$') then
    -- These are a tenant's limits. commit() schedules it under them.
    local share = shares().reschedule(tenant_in(name))
    if (old.share or {}).rate ~= (limits.share or {}).rate then share.gate = nil end
  end
  if call('HEXISTS', key('lanes'), name) == 1 then
    local lane = load_lane(name)
    if lane.queue ~= limits.queue then move_lane(name, lane, limits.queue) end
    if old.rate ~= limits.rate then lane.gate = nil end
    if old.breaker and not limits.breaker then close_breaker(name, lane) end
    -- The concurrency limit may have risen. If it has not, lease.lua marks the lane full again.
    lane.full, lane.removed = nil, nil
  end
end
commit()
