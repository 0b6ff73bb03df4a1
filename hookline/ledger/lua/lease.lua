#!lua flags=allow-oom
-- Leases due records, taking lanes in turn. Limits, pauses and fairness are decided here.
-- Replies with the time and the wait until more is due, then for each lease: its name, its
-- queue, when its lane was last resumed, its record, and its payload unless that is large.
--include base lane record

local RAMP_STEP, PACE_LIFE, RATE_SLACK = 500, 600000, 100
-- Records in a lane's turn, at least: reading and writing a lane costs as much as a delivery does.
local SHORTEST_TURN = 16
local reply, leases, bytes = {now, 0}, {}, 0

local function has_room() return bytes < args.bytes and (#leases == 0 or not has_run_long()) end

local function hand_out(lease, lane, record, packed)
  local n, size = #reply, record.size or 0
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = lease, lane.queue, lane.resumed_at or 0, packed
  reply[n + 5] = record.has_body and size <= args.inline_bytes and call('GET', body_key(record)) or false
  leases[#leases + 1], bytes = lease, bytes + size
end

-- An open breaker allows one probe. After it closes, or a pause ends, the limit doubles back up.
local function concurrency_of(lane, limits)
  if lane.open_until then return 1 end
  if lane.recovered_at then
    local ramp = 2 ^ floor(min((now - lane.recovered_at) / RAMP_STEP + 1, 30))
    if ramp < limits.concurrency then return ramp end
    lane.recovered_at = nil
  end
  return limits.concurrency
end

local function due_refs(name, lane, set, most)
  if most < 1 or lane[set] == 0 or (lane[set .. '_due'] or 0) > now then return {} end
  -- Some probes are the newest event, in case the oldest ones are poison.
  if lane.open_until and (lane.probes or 0) % 4 == 0 then
    return call('ZRANGE', key(set, name), now, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', most)
  end
  return call('ZRANGE', key(set, name), '-inf', now, 'BYSCORE', 'LIMIT', '0', most)
end

local function take(name, lane, set, refs, count)
  local taken = 0
  while taken < count and has_room() do
    taken = taken + 1
    local record, packed = load_ref(refs[taken])
    hand_out(args.token .. '|' .. name .. '|' .. record.turn .. '|' .. refs[taken], lane, record, packed)
  end
  if taken > 0 then
    call('ZREM', key(set, name), unpack(refs, 1, taken))
    lane[set], lane[set .. '_due'] = lane[set] - taken, nil
  end
  return taken
end

local function serve(name, most)
  local lane, limits = lane_of(name), limits_of(name)
  local concurrency = concurrency_of(lane, limits)
  most = min(most, concurrency - lane.in_flight)
  if lane.pace and now - lane.slowed_at > PACE_LIFE then lane.pace = nil end
  local rate = min(limits.rate or math.huge, lane.pace or math.huge)
  -- A worker that comes a little late may catch up, but an idle lane saves nothing up.
  local gate = lane.gate and now - lane.gate < RATE_SLACK and lane.gate or now
  if rate < math.huge then most = min(most, floor((now - gate) * rate / 1000) + 1) end

  -- Fresh events and retries share the lane evenly, and take turns at the odd one. So do probes,
  -- or a receiver that fails each event once would never be seen to work.
  if lane.open_until then lane.retry_turn = (lane.probes or 0) % 2 == 1 end
  local fresh, retry = due_refs(name, lane, 'fresh', most), due_refs(name, lane, 'retry', most)
  local half = lane.retry_turn and floor(most / 2) or math.ceil(most / 2)
  local of_fresh = min(#fresh, max(half, most - #retry))
  local taken = take(name, lane, 'fresh', fresh, of_fresh)
    + take(name, lane, 'retry', retry, min(#retry, most - of_fresh))
  lane.retry_turn = #retry > 0 and not lane.retry_turn or nil

  lane.in_flight, lane.served_at = lane.in_flight + taken, now
  lane.backlogged = taken >= most and lane.fresh + lane.retry > 0 or nil
  lane.gate = rate < math.huge and gate + taken * 1000 / rate or nil
  if lane.open_until then lane.probes = (lane.probes or 0) + taken end
  if lane.in_flight >= concurrency then
    if lane.recovered_at and not lane.open_until then
      lane.gate = max(lane.gate or 0, now + 10)
    else
      lane.full = true
    end
  end
end

-- The lanes of the caller's queues that may be served by `limit`, the longest unserved first.
local crowded = {}
for _, name in ipairs(args.crowded) do crowded[name] = true end

local function lanes_ready(limit, most)
  local found = {}
  for _, queue in ipairs(args.queues) do
    local row = call('ZRANGE', key('ready', queue), '-inf', limit, 'BYSCORE', 'LIMIT', '0',
      most + #args.crowded, 'WITHSCORES')
    for i = 1, #row, 2 do
      if not crowded[row[i]] then found[#found + 1] = {row[i], tonumber(row[i + 1])} end
    end
  end
  table.sort(found, function(a, b) return a[2] < b[2] end)
  return found
end

local served = {}

-- True if there is room left, and there may be lanes beyond the first `most` to fill it.
local function serve_in_turn(most)
  local ready = lanes_ready(now, most)
  local is_all = #ready < most
  for i, entry in ipairs(ready) do
    local name, left = entry[1], args.count - #leases
    if left <= 0 or not has_room() then return false end
    if not served[name] then
      served[name] = true
      local even_share = is_all and math.ceil(left / (#ready - i + 1)) or 0
      serve(name, min(max(even_share, SHORTEST_TURN), left, args.per_lane))
    end
  end
  return not is_all and #leases < args.count
end

local memo = decode(call('GET', key('last_lease', args.worker)))
if memo and memo.token == args.token then
  for _, lease in ipairs(memo.leases) do
    local name, turn, ref = lease:match('^[^|]*|([^|]*)|([^|]*)|(.*)$')
    local record, packed = load_ref(ref)
    if record and record.turn == tonumber(turn) then hand_out(lease, lane_of(name), record, packed) end
  end
else
  -- Listing a lane costs too, so the long list is read only if the short one's lanes run dry.
  if serve_in_turn(math.ceil(args.count / 4)) then serve_in_turn(args.count) end
end

if #leases > 0 then
  local scored, expiry = {}, string.format('%d', now + args.lease_time)
  for i, lease in ipairs(leases) do scored[2 * i - 1], scored[2 * i] = expiry, lease end
  call('ZADD', key('leases'), unpack(scored))
  call('SET', key('last_lease', args.worker), pack{v = FORMAT, token = args.token, leases = leases},
    'PX', 60000)
end
commit()
local soonest = lanes_ready('+inf', 1)[1]
reply[2] = soonest and max(math.ceil(soonest[2] - now), 0) or -1
return reply
