#!lua flags=allow-oom
-- Creates, changes or deletes a tenant, provided that it is still as the caller read it.
--
--   args.id, args.scope  The tenant's id, and that with its generation.
--   args.read            The version that the caller read, or '' for none.
--   args.version         The new version, or '' to delete the tenant.
--   args.uid             Its uid from now on, if any.
--   args.fields          The fields of its hash to write. An empty value deletes one.
--
-- Replies with 'done', 'stale' if someone else changed it first, or 'taken' if its id or uid names
-- another tenant.
--include base

local hash, uids = key('tenant', args.id), key('tenant_uids')
local version, old_uid = unpack(call('HMGET', hash, 'version', 'uid'))
-- It is already so, as it is when a call is repeated after a lost reply.
if (version or '') == args.version then return 'done' end
if (version or '') ~= args.read then return 'stale' end

local function names_another(name)
  local owner = call('HGET', uids, name) or (call('EXISTS', key('tenant', name)) == 1 and name)
  return owner and owner ~= args.id
end
if names_another(args.id) or (args.uid and names_another(args.uid)) then return 'taken' end

if old_uid then call('HDEL', uids, old_uid) end
if args.version == '' then
  call('UNLINK', hash)
  call('ZREM', key('tenants'), args.id)
  call('ZADD', key('deleted_tenants'), now, args.scope)
  call('ZADD', key('former_tenants'), now, redis.sha1hex(args.scope))
  return 'done'
end
if args.uid then call('HSET', uids, args.uid, args.id) end
args.fields.uid, args.fields.version, args.fields.scope = args.uid or '', args.version, args.scope
for field, value in pairs(args.fields) do
  if value == '' then call('HDEL', hash, field) else call('HSET', hash, field, value) end
end
call('ZADD', key('tenants'), 0, args.id)
return 'done'
