#!lua flags=no-writes
-- Reads tenants, leaving out those that the caller already has.
--
--   args.names     For each, its id or uid.
--   args.versions  For each, the version that the caller has, or ''.
--
-- Replies, for each, with nil if there is no such tenant, 1 if the caller's version is current, and
-- otherwise the fields and values of its hash.
--include base

local names, versions, reply = args.names, args.versions, {}
local ids = call('HMGET', key('tenant_uids'), unpack(names))
for i = 1, #names do
  local hash = key('tenant', ids[i] or names[i])
  local version = call('HGET', hash, 'version')
  reply[i] = version and (version == versions[i] and 1 or call('HGETALL', hash))
end
return reply
