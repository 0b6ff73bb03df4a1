-- Incidents. Opening or resolving one queues a notice for the terminal hook, as a record of its own.
local GATHER, STORM_WINDOW, STORM_SIZE, KEEP_INCIDENT = 12 * 3600000, 600000, 10, 30 * 86400000

local function load_incident(id) return id and decode(call('GET', key('incident', id))) end
local function save_incident(incident) call('SET', key('incident', incident.id), pack(incident)) end

local function notify(kind, incident, wait)
  if incident.storm then return end
  local lane = lane_of('hookline:pages', 'dead_letter')
  local notice = {
    destination = 'hookline:' .. kind, event_id = 'incident:' .. incident.id,
    lane = 'hookline:pages', ordering_key = incident.id,
  }
  admit(notice, lane)
  start(notice, lane, now + wait)
  save(notice)
end

local function gathering(lane_name, cause)
  return load_incident(call('HGET', key('gathering'), lane_name .. '|' .. cause))
end

-- An incident with no lane is about the whole deployment: a storm, or a condition.
local function open_incident(lane_name, cause)
  local serial = call('HINCRBY', key('totals'), 'incidents', 1)
  local incident = {
    v = FORMAT, id = redis.sha1hex(prefix .. now .. ':' .. serial):sub(1, 12), lane = lane_name,
    cause = cause, opened_at = now, last_at = now, count = 0, open = 0,
  }
  call('HSET', key('gathering'), lane_name .. '|' .. cause, incident.id)
  call('ZREMRANGEBYSCORE', key('incidents'), '-inf', now - KEEP_INCIDENT)
  call('ZADD', key('incidents'), now, incident.id)
  call('ZADD', key('open_incidents'), now, incident.id)
  return incident
end

local function grow(incident)
  incident.count, incident.open, incident.last_at = incident.count + 1, incident.open + 1, now
  save_incident(incident)
end

local function shrink(id)
  local incident = load_incident(id)
  incident.open = incident.open - 1
  if incident.open > 0 then return save_incident(incident) end
  incident.resolved_at = now
  save_incident(incident)
  call('PEXPIRE', key('incident', id), KEEP_INCIDENT)
  call('ZREM', key('open_incidents'), id)
  local field = incident.lane .. '|' .. incident.cause
  if call('HGET', key('gathering'), field) == id then call('HDEL', key('gathering'), field) end
  notify('resolve', incident, 0)
  if incident.storm then shrink(incident.storm) end
end

local function join_storm(incident)
  local storm = gathering('', 'storm')
  if not storm or now - storm.last_at > STORM_WINDOW or now - storm.opened_at > GATHER then
    storm = open_incident('', 'storm')
    notify('page', storm, limits_of('*').group_wait)
  end
  incident.storm = storm.id
  grow(storm)
end

local function leave_incident(record)
  if record.incident then shrink(record.incident) end
  record.incident = nil
end

-- A replayed letter stays in its incident, so dying the same way again pages no one.
local function join_incident(record)
  local incident = gathering(record.lane, record.cause)
  if not incident or now - incident.opened_at > GATHER then
    local recent = call('ZCOUNT', key('incidents'), now - STORM_WINDOW, '+inf')
    incident = open_incident(record.lane, record.cause)
    if recent >= STORM_SIZE then join_storm(incident) end
    notify('page', incident, limits_of('*').group_wait)
  end
  if record.incident == incident.id then return end
  incident.example = ref_of(record)
  grow(incident)
  leave_incident(record)
  record.incident = incident.id
end
