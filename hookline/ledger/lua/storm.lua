#!lua flags=allow-oom
-- Storms: past STORM_SIZE incidents of one owner within STORM_WINDOW, the rest share a page. The
-- terminal hook calls this, because only the settings say who an incident's owner is.
--
-- A storm gathers incidents until its page is written, and is then sealed. Later ones join a new
-- storm, whose page is the follow-up. A lock for each owner keeps those pages apart.
--
-- An incident of another shard is counted by a copy, whose id is "copy:" and its own. The copy is
-- stored only if it joins a storm. The incident itself knows nothing of that, so it sends notices
-- as usual, and the terminal hook passes its resolution on.
--
--   args.id       An incident, or a copy.
--   ARGV[3]       To admit a copy: the packed incident.
--   args.owner    Its owner.
--   args.apart    For 'seal': the least time until the owner's next storm is sealed.
--   args.step     'admit'  Counts the incident. Replies with 1 if it is in a storm, or else 0.
--                 'seal'   Seals the storm and replies with 0, or with the time that it must wait.
--                 'defer'  Takes the incidents `args.members` out of the storm, since its page
--                          will not name them. Those that are still open join the follow-up.
--                 'leave'  Resolves a copy.
--include base lane record waiting incident

local STORM_WINDOW, STORM_SIZE = 600000, 10
local lock = key('lock', 'storm:' .. args.owner)
local subject = { lane = '', cause = 'storm', owner = args.owner }

local function join_storm(incident)
  local storm = current_incident(subject)
  if not storm then
    storm = open_incident(subject)
    queue_notice('page', storm, max(limits_of('*').group_wait, call('PTTL', lock) + 1))
  end
  storm.since = min(storm.since or now, incident.opened_at)
  add_incident_member(storm)
  incident.storm = storm.id
  if incident.id:find('^copy:') then
    call('ZREMRANGEBYSCORE', key('incidents', 'copies'), '-inf', now - KEEP_INCIDENT)
    call('ZADD', key('incidents', 'copies'), incident.opened_at, incident.id)
  end
end

local steps = {}

function steps.admit(incident)
  local recent = key('recent_incidents', args.owner)
  if not (incident.storm or incident.resolved_at or call('ZSCORE', recent, incident.id)) then
    if call('ZCOUNT', recent, now - STORM_WINDOW, '+inf') >= STORM_SIZE then
      join_storm(incident)
      save_incident(incident)
    end
    call('ZADD', recent, now, incident.id)
    call('ZREMRANGEBYRANK', recent, 0, -STORM_SIZE - 1)
    call('PEXPIRE', recent, STORM_WINDOW)
  end
  return incident.storm and 1 or 0
end

function steps.seal(storm)
  if (call('GET', lock) or storm.id) ~= storm.id then return max(call('PTTL', lock), 1) end
  call('SET', lock, storm.id, 'PX', args.apart)
  stop_gathering(storm)
  return 0
end

function steps.defer(storm)
  local were_open = 0
  for _, id in ipairs(args.members) do
    local member = load_incident(id) or load_incident('copy:' .. id)
    if member and member.storm == storm.id then
      member.storm, storm.count = nil, storm.count - 1
      if not member.resolved_at then
        join_storm(member)
        were_open = were_open + 1
      end
      save_incident(member)
    end
  end
  save_incident(storm)
  for _ = 1, were_open do resolve_incident_member(storm.id) end
  return 0
end

function steps.leave(copy)
  if not copy.resolved_at then resolve_incident_member(copy.id) end
  return 0
end

local incident = load_incident(args.id)
if not incident and ARGV[3] then
  incident = decode(ARGV[3])
  -- Its own shard's clock may be ahead, and a storm's members are found by when they opened.
  incident.id, incident.open, incident.opened_at = args.id, 1, min(incident.opened_at, now)
end
local reply = incident and steps[args.step](incident) or 0
commit()
return reply
