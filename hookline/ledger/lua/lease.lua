#!lua flags=allow-oom
-- Leases due records to a worker. Lanes are served in rounds, the longest waiting first.
-- Concurrency limits, rate limits and breaker probes are enforced here. A tenant has one round, which
-- its lanes share (lib/shares.lua). In the lists of lanes below, "TENANT/" stands for all of them.
--
--   args.worker        The worker's name.
--   args.token         Identifies this call. A repeat gets the same leases again.
--   args.queues        The queues to take from.
--   args.skip_lanes    Lanes to skip, because they already use their share of this worker.
--   args.first_lanes   Webhook lanes that go ahead of other proven ones.
--   args.only_first    True if no other proven webhook lane may be served.
--   args.allowances    What may be leased, in order of preference. Each is a list of a standing
--                      (see lib/lane.lua), the most leases, and the largest payload.
--   args.is_wary       True if attempts are hanging. A lane then has to earn a large round.
--   args.count         The most records to lease in all.
--   args.per_lane      The most records to lease from one lane.
--   args.round_size    A lane is offered at least this many in a round, where limits allow.
--   args.bytes         Leasing stops once the payloads add up to this size.
--   args.inline_bytes  The reply holds each payload up to this size. The worker fetches the rest.
--   args.lease_time    How long a lease lasts unless it is renewed.
--
-- Replies with a flat list: the time, the wait until more is due (-1 if nothing is scheduled), and
-- then six items for each lease: its name, its queue, its lane's standing, when its deadline began
-- to run, its packed record, and its payload or nil.
--include base lane record

-- In milliseconds: how often a recovering lane's concurrency doubles, how long a reduced pace lasts
-- after its latest hold, and how late a worker may be and still catch up with the rate limit.
local RAMP_STEP, PACE_LIFETIME, RATE_SLACK = 500, 600000, 100
-- A lane counts as succeeding for this many milliseconds after a success.
local SUCCEEDING = 2000
-- In milliseconds: the most that a slowed URL's events are spread over, and the wait before looking
-- again at lanes whose payloads the worker has no room for.
local MAX_SPREAD, NO_ROOM_WAIT = 60000, 100
local reply, leases, leased, bytes = {now, 0}, {}, 0, 0
-- Of the allowance being used: the standing, the total at which to stop, and the largest payload.
local standing, max_leases, max_size = PROVEN, args.count, math.huge
local lacks_room = false
local max_bytes, inline_bytes = args.bytes, args.inline_bytes

local function has_room()
  return bytes < max_bytes and (leased == 0 or not is_over_decode_budget())
end

local function add_to_reply(lease, lane, record, packed)
  local n, size, since = 2 + 6 * leased, record.size or 0, deadline_start(record, lane) or now
  local body = record.has_body and size <= inline_bytes and call('GET', body_key(record))
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4], reply[n + 5], reply[n + 6] =
    lease, lane.queue, standing, since, packed, body or false
  leased, bytes = leased + 1, bytes + size
  leases[leased] = lease
end

-- An open breaker allows one probe at a time. After it closes, or a pause ends, concurrency starts
-- at 2 and doubles up to the limit, so that the backlog does not overwhelm the receiver.
local function concurrency_of(lane, limits)
  if lane.open_until then return 1 end
  if lane.recovered_at then
    local ramp = 2 ^ floor(min(max(now - lane.recovered_at, 0) / RAMP_STEP + 1, 30))
    if ramp < limits.concurrency then return ramp end
    lane.recovered_at = nil
  end
  return limits.concurrency
end

local function due_refs(name, lane, set, max_count)
  if max_count < 1 or lane[set] == 0 or (lane[set .. '_due'] or 0) > now then return {} end
  -- Every fourth probe is the newest event, in case the oldest ones fail for reasons of their own.
  if lane.open_until and (lane.probes or 0) % 4 == 0 then
    return read_waiting(name, lane, set, now_text, '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', max_count)
  end
  return read_waiting(name, lane, set, '-inf', now_text, 'BYSCORE', 'LIMIT', '0', max_count)
end

-- If the ref's URL has asked to slow down and may not be tried yet, returns when to look again. The
-- events are spread out at about the URL's pace, so that few are put off twice.
local function put_off_until(lane, ref)
  local destination = ref:match('^[^|]*')
  local url = lane.urls and lane.urls[destination]
  if not url then return nil end
  local allowed_at = max(url.held_until or 0, url.gate or 0)
  if allowed_at > now then
    url.put_off = (url.put_off or 0) + 1
    local spread = min((lane.fresh + lane.retry - 1) * 500 / url.pace, MAX_SPREAD)
    return math.ceil(allowed_at + url.put_off * 0.618034 % 1 * spread)
  end
  url.gate = max(allowed_at, now - RATE_SLACK) + 1000 / url.pace
end

-- For a lane or a URL that has a reduced pace.
local function has_recovered(slowed)
  return now > max(slowed.slowed_at, slowed.held_until or 0) + PACE_LIFETIME
end

local function forget_recovered_urls(lane)
  for destination, url in pairs(lane.urls) do
    if has_recovered(url) then lane.urls[destination] = nil end
  end
  if not next(lane.urls) then lane.urls = nil end
end

-- The start of the latest lease's name, which the next one shares if these two are the same.
local name_start, named_lane, named_revision

-- Returns false, and leases nothing, if the payload is larger than the worker has room for.
local function lease_ref(name, lane, ref)
  local record, packed = load_ref(ref)
  if (record.size or 0) > max_size then return false end
  if record.turn ~= named_revision or name ~= named_lane then
    name_start = args.token .. '|' .. name .. '|' .. record.turn .. '|'
    named_lane, named_revision = name, record.turn
  end
  add_to_reply(name_start .. ref, lane, record, packed)
  return true
end

-- Leases up to `count` of `refs` from the lane's fresh or retry set, and returns how many it took.
local function lease_refs(name, lane, set, refs, count)
  -- Those that leave the set are moved to the front of `refs`.
  local removed, before = 0, leased
  for i = 1, count do
    if not has_room() then break end
    local ref = refs[i]
    local later = lane.urls and put_off_until(lane, ref)
    if later then
      call('ZADD', key(set, name), later, ref)
      lane[set .. '_due'] = nil
    else
      local is_sound, result = pcall(lease_ref, name, lane, ref)
      if not is_sound then
        set_aside(ref, name, result)
      elseif not result then
        lacks_room = true
        break
      end
      removed = removed + 1
      refs[removed] = ref
    end
  end
  if removed > 0 then
    if lane.urls or lane.open_until then
      call('ZREM', key(set, name), unpack(refs, 1, removed))
    else -- they are the first in the set, so Redis need not search for each
      call('ZREMRANGEBYRANK', key(set, name), '0', removed - 1)
    end
    lane[set], lane[set .. '_due'] = lane[set] - removed, nil
  end
  return leased - before
end

-- For a lane or a tenant's share: returns how many attempts its rate allows now, and from when to
-- count them. Its `gate` is when the rate allows the next, and each lease moves it on by 1 / rate. A
-- worker that comes a little late may catch up, but an idle lane cannot save up for a burst.
local function allowed_by_rate(limited, rate)
  local from = limited.gate and now - limited.gate < RATE_SLACK and limited.gate or now
  return floor((now - from) * rate / 1000) + 1, from
end

-- Gives one lane its round: leases up to `max_count` records, as far as the lane's limits allow.
local function serve_lane(name, even_share)
  local lane, limits = load_lane(name), limits_of(name)
  if lane.paused then return end -- it has just been found damaged
  -- While attempts hang, many lanes must be tried with few slots, so only a lane that is
  -- succeeding right now gets more than its even share, and an untried one gets a single attempt.
  local max_count = max(even_share, args.round_size)
  if args.is_wary and now - (lane.succeeded_at or 0) > SUCCEEDING then
    max_count = standing == UNTRIED and 1 or max(even_share, 1)
  end
  max_count = min(max_count, max_leases - leased, args.per_lane)
  if lane.urls then forget_recovered_urls(lane) end
  local concurrency = concurrency_of(lane, limits)
  if lane.tenant then concurrency = min(concurrency, shares().most_for_lane(lane)) end
  max_count = min(max_count, concurrency - lane.in_flight)
  if lane.pace and has_recovered(lane) then lane.pace = nil end
  local rate = min(limits.rate or math.huge, lane.pace or math.huge)
  local allowed, next_allowed_at
  if rate < math.huge then
    allowed, next_allowed_at = allowed_by_rate(lane, rate)
    max_count = min(max_count, allowed)
  end

  -- Fresh events and retries each get half of the round, and alternate in getting the odd slot.
  -- Either may use what the other leaves. Probes alternate too: otherwise a receiver that fails
  -- every event's first attempt would never be seen to work.
  if lane.open_until then lane.retry_turn = (lane.probes or 0) % 2 == 1 end
  local fresh, retry =
    due_refs(name, lane, 'fresh', max_count), due_refs(name, lane, 'retry', max_count)
  local half = lane.retry_turn and floor(max_count / 2) or math.ceil(max_count / 2)
  local fresh_count = min(#fresh, max(half, max_count - #retry))
  local taken = lease_refs(name, lane, 'fresh', fresh, fresh_count)
    + lease_refs(name, lane, 'retry', retry, min(#retry, max_count - fresh_count))
  lane.retry_turn = #retry > 0 and not lane.retry_turn or nil

  lane.in_flight, lane.served_at = lane.in_flight + taken, now
  if lane.tenant then shares().count(lane) end
  lane.backlogged = (taken >= max_count or taken == 0) and lane.fresh + lane.retry > 0 or nil
  lane.gate = rate < math.huge and next_allowed_at + taken * 1000 / rate or nil
  if lane.open_until then lane.probes = (lane.probes or 0) + taken end
  -- A full lane is not scheduled until one of its leases ends. But a recovering lane's limit rises
  -- with time alone, so that lane is checked again in 10 ms.
  if lane.in_flight >= concurrency then
    if lane.recovered_at and not lane.open_until then
      lane.gate = max(lane.gate or 0, now + 10)
    else
      lane.full = true
    end
  end
end

local is_skipped = {}
for _, name in ipairs(args.skip_lanes) do
  is_skipped[name] = true
  if name:sub(-1) == '/' then
    is_skipped[shares().entry_name(name:sub(1, -2), UNTRIED)] = true
    is_skipped[shares().entry_name(name:sub(1, -2), DOUBTFUL)] = true
  end
end

-- Adds {name, ready time} to `found` for up to `max_count` lanes of this standing in the sorted set
-- `set` that may be served by the time `ready_by` and are not skipped.
local function list_ready(found, set, of_standing, ready_by, max_count)
  local base, offset, page = of_standing * STANDING_SPAN, 0, max_count
  while max_count > 0 do
    local row = call('ZRANGE', set, base, base + ready_by, 'BYSCORE',
      'LIMIT', offset, page, 'WITHSCORES')
    for i = 1, #row, 2 do
      if not is_skipped[row[i]] then
        found[#found + 1], max_count = {row[i], tonumber(row[i + 1]) - base}, max_count - 1
      end
    end
    if #row < 2 * page then return end
    offset, page = offset + page, page * 2 + 8
  end
end

-- The same for `args.first_lanes`, which count as the longest waiting once they are ready.
local function list_first(found, ready_by)
  for _, name in ipairs(args.first_lanes) do
    local at = tonumber(call('ZSCORE', key('ready', 'webhooks'), name))
    if at and at <= ready_by and not is_skipped[name] then
      found[#found + 1] = {name, at > now and at or 0}
    end
  end
end

-- The lanes of one standing that may be served by the time `ready_by`, earliest first.
local function lanes_ready(of_standing, ready_by, max_count)
  local found = {}
  for _, queue in ipairs(args.queues) do
    local set = key('ready', queue)
    if queue == 'webhooks' and of_standing == PROVEN then
      list_first(found, ready_by)
      if not args.only_first then list_ready(found, set, of_standing, ready_by, max_count) end
    elseif queue == 'webhooks' or of_standing == PROVEN then
      list_ready(found, set, of_standing, ready_by, max_count)
    end
  end
  if #found > 1 then table.sort(found, function(a, b) return a[2] < b[2] end) end
  return found
end

local served = {}

-- Calls `serve` for the ready lanes, each at most once per call. Returns true if the allowance still
-- has room, and there may be more ready lanes than the `max_count` that were listed.
local function serve_each(ready, max_count, serve)
  local listed_all = #ready < max_count
  for i, entry in ipairs(ready) do
    local name, left = entry[1], max_leases - leased
    if left <= 0 or not has_room() then return false end
    if not served[name] then
      served[name] = true
      -- The remaining room can be shared evenly only if all the ready lanes are known.
      serve(name, listed_all and math.ceil(left / (#ready - i + 1)) or 0)
    end
  end
  return not listed_all and leased < max_leases
end

-- Gives a tenant the round that one lane would get, and shares it among the tenant's lanes.
local function serve_tenant(tenant, even_share)
  local share, rate = shares().reschedule(tenant), shares().limits(tenant).rate
  local is_succeeding = standing == PROVEN and now - (share.succeeded_at or 0) <= SUCCEEDING
  local max_count = max(even_share, args.is_wary and not is_succeeding and 1 or args.round_size)
  local allowed, next_allowed_at = math.huge, nil
  if rate then allowed, next_allowed_at = allowed_by_rate(share, rate) end
  max_count = min(max_count, max_leases - leased, args.per_lane, allowed,
    shares().free_slots(tenant, standing))
  if max_count < 1 then return end
  -- Workers ask for the standings in a fixed order, so the first would take all of a rate. The wait
  -- is within RATE_SLACK, so none of the rate is lost if the other standing cannot be served.
  if share.is_contested and standing == share.last_standing then
    share.yields_until = share.yields_until or now + RATE_SLACK / 2
    if now < share.yields_until then return end
  end

  local ready, before, allowance_end = {}, leased, max_leases
  list_ready(ready, key('tenant_ready', tenant), standing, now, max_count)
  max_leases = before + max_count
  serve_each(ready, max_count, serve_lane)
  max_leases = allowance_end

  local taken = leased - before
  share.served_at, share.last_standing, share.yields_until = now, standing, nil
  share.backlogged = taken >= max_count or taken == 0 or nil
  share.gate = rate and next_allowed_at + taken * 1000 / rate
end

local function serve_lane_or_tenant(name, even_share)
  local tenant = tenant_in(name)
  if tenant then serve_tenant(tenant, even_share) else serve_lane(name, even_share) end
end

local function serve_round(max_count)
  return serve_each(lanes_ready(standing, now, max_count), max_count, serve_lane_or_tenant)
end

-- Usually every waiting lane is proven, and one look saves listing the other standings.
local function worst_standing()
  local score = call('ZRANGE', key('ready', 'webhooks'), '-1', '-1', 'WITHSCORES')[2]
  return score and floor(score / STANDING_SPAN) or PROVEN
end

local worst = worst_standing()

-- If the worker repeats a call whose reply was lost, it gets those of the same leases that are
-- still valid. Otherwise they would sit unused until they expired.
local last_batch = call('GET', key('last_lease', args.worker))
last_batch = last_batch and last_batch:find(args.token, 1, true) and decode(last_batch)
if last_batch and last_batch.token == args.token then
  for _, lease in ipairs(last_batch.leases) do
    local name, revision, ref = lease:match('^[^|]*|([^|]*)|([^|]*)|(.*)$')
    local record, packed = load_ref(ref)
    if record and record.turn == tonumber(revision) then
      add_to_reply(lease, load_lane(name), record, packed)
    end
  end
else
  for _, allowance in ipairs(args.allowances) do
    local count = min(allowance[2], args.count - leased)
    if count > 0 and allowance[1] <= worst and has_room() then
      standing, max_leases, max_size = allowance[1], leased + count, allowance[3]
      -- Listing lanes takes time, so try a short list first, and a long one only if room is left.
      if serve_round(math.ceil(count / 4)) then serve_round(count) end
    end
  end
end

if leased > 0 then
  local scored, expiry = {}, string.format('%d', now + args.lease_time)
  for i = 1, leased do scored[2 * i - 1], scored[2 * i] = expiry, leases[i] end
  call('ZADD', key('leases'), unpack(scored))
  call('SET', key('last_lease', args.worker), pack{v = FORMAT, token = args.token, leases = leases},
    'PX', 60000)
end
commit()

-- A lane that was untried is doubtful now, until it answers.
if worst == UNTRIED then worst = DOUBTFUL end
local soonest, is_listed = math.huge, {}
for _, allowance in ipairs(args.allowances) do
  if allowance[1] <= worst and not is_listed[allowance[1]] then
    is_listed[allowance[1]] = true
    local first = lanes_ready(allowance[1], STANDING_SPAN - 1, 1)[1]
    if first then soonest = min(soonest, first[2]) end
  end
end
local least_wait = lacks_room and leased == 0 and NO_ROOM_WAIT or 0
reply[2] = soonest < math.huge and max(math.ceil(soonest - now), least_wait) or -1
return reply
