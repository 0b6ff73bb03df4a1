#!lua flags=allow-oom
-- Tells whether a replica could take over from this primary, and so must confirm a new event.
--
--   ARGV[1]  The key of the note that a replica has just been seen. It holds the primary's
--            replication id, which a promoted replica does not inherit.
--
-- Replies with 1 if so, or else 0. A reply of 1 always follows a write, since WAIT covers only what
-- came before its connection's latest write, and storing a duplicate may write nothing.

-- Seconds. A silent replica may be on the other side of a split network, and about to be promoted.
-- Sentinel does that after 30 s by default, and a cluster after 15 s.
local LONGEST_SILENCE = 45
-- Milliseconds. A replica also leaves when it is promoted, and clients need time to hear of that.
local GRACE = 3000
-- Bytes. A replica reports the offset 0 while it loads a snapshot, but also while replication is new.
local NEW_STREAM = 2 ^ 20

local note = ARGV[1]
local info = redis.pcall('INFO', 'replication')
-- A user whose ACL denies INFO goes by the note, which workers keep up.
local id = type(info) == 'string' and string.match(info, 'master_replid:(%x+)')
if id then
  local is_new = tonumber(string.match(info, 'master_repl_offset:(%d+)') or 0) < NEW_STREAM
  for offset, lag in string.gmatch(info, 'state=online,offset=(%d+),lag=(%d+)') do
    if (is_new or offset ~= '0') and tonumber(lag) < LONGEST_SILENCE then
      redis.call('SET', note, id, 'PX', GRACE)
      return 1
    end
  end
end
local noted = redis.call('GET', note)
if not noted or (id and noted ~= id) then return 0 end
redis.call('SET', note, noted, 'KEEPTTL')
return 1
