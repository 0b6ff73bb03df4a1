-- Outcome events. lib/ending.lua includes this on first use, which is never if none is configured.
--
-- An outcome event is stored as a received one is: one record for each route that takes its type.
-- docs/how-to/outcomes.md describes its payload. The key `outcome_routes` holds a map from each type to a
-- list of `OutcomeRoute` (ledger/records.py).
local routes_by_type = unpack_value(outcome_routes)

-- RFC 3339, in UTC. Redis's Lua has no calendar. Years begin in March here, so leap days come last.
local function time_text(time)
  local days, rest = floor(time / 86400000) + 719468, time % 86400000
  local year = floor((400 * days + 591) / 146097)
  local function first_day(of) return 365 * of + floor(of / 4) - floor(of / 100) + floor(of / 400) end
  if first_day(year) > days then year = year - 1 end
  local day = days - first_day(year)
  local month = floor((5 * day + 2) / 153)
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ',
    year + (month > 9 and 1 or 0), (month + 2) % 12 + 1, day - floor((153 * month + 2) / 5) + 1,
    floor(rest / 3600000), floor(rest / 60000) % 60, floor(rest / 1000) % 60, rest % 1000)
end

local null = cjson.null

-- Adds the names that users know the lane by. ledger/lane_id.py describes its text.
local function add_names(data, name, lane)
  data.tenant = lane.tenant and lane.tenant:match('^[^@]*') or null
  if lane.tenant then name = name:sub(#lane.tenant + 2) end
  data.destination = name:match('^([^@]*)@%d+$') or name
  return data
end

-- A deleted tenant's last deliveries die because it is gone, which is news to no one. It is listed
-- until its second purge, under one of two names (ledger/tenants.py).
local function is_of_deleted_tenant(lane)
  if not lane.tenant then return false end
  local due = call('ZMSCORE', key('deleted_tenants'), lane.tenant, lane.tenant .. ' again')
  return due[1] or due[2]
end

-- Outcome lanes are in the first shard. ledger/relay.py takes the others' events there.
local function relay_event(id, type, body, ordering_key)
  for _, route in ipairs(routes_by_type[type]) do
    call('XADD', key('relay'), '*', 'body', body, 'event', pack{
      v = FORMAT, id = id, type = type, lane = route.lane, queue = route.queue,
      has_filter = route.has_filter, ordering_key = ordering_key,
    })
  end
end

local function store_event(type, data, ordering_key)
  local serial = call('HINCRBY', key('totals'), 'outcomes', 1)
  local id = 'out_' .. redis.sha1hex(prefix .. now .. ':outcome:' .. serial):sub(1, 24)
  local body = string.format('{"type":"%s","id":"%s","timestamp":"%s","data":%s}',
    type, id, time_text(now), cjson.encode(data))
  if (args.shard or 0) > 0 then return relay_event(id, type, body, ordering_key) end
  local digest = redis.sha1hex(body):sub(1, 32)
  for _, route in ipairs(routes_by_type[type]) do
    local lane = load_lane(route.lane, route.queue)
    local record = {
      destination = route.lane, event_id = id, lane = route.lane, event_type = type,
      digest = digest, size = #body, ordering_key = ordering_key,
      envelope = route.has_filter and {undecided = true} or nil,
    }
    init_record(record, lane)
    store_body(record, body)
    start_delivery(record, lane, now)
    save_record(record)
  end
end

-- For a delivery that has just ended. Only webhooks count, and not those that an outcome event led
-- to, so outcome events cannot loop. A tenant's record of a message is no delivery.
local function of_delivery(type, record, lane)
  if not routes_by_type[type] or lane.queue ~= 'webhooks' or record.from_outcome
    or record.lane:find('^hookline:') or record.lane:find('/$') or is_of_deleted_tenant(lane) then
    return
  end
  local last = record.attempts and record.attempts[#record.attempts] or {}
  store_event(type, add_names({
    event_id = record.event_id, event_type = record.event_type or null,
    source_job = record.job or null, attempts = record.tries or 0, cause = record.cause or null,
    status = last.status or null, status_class = last.status_class or null,
    error = last.error or null,
  }, record.lane, lane))
end

-- A route gets one destination's events in order, so that a recovery cannot overtake its failure.
local function of_destination(type, name, lane, reason, since)
  if not routes_by_type[type] or is_of_deleted_tenant(lane) then return end
  local data = {reason = reason, failing_since = since and time_text(since) or null}
  store_event(type, add_names(data, name, lane), name)
end

return {of_delivery = of_delivery, of_destination = of_destination}
