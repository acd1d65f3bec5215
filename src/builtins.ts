// An `import` of these modules evaluates all their lazy exports, such as the root certificates and undici's WebSocket.
// That would add a tenth to a cold start.
export const http = (): typeof import('node:http') => process.getBuiltinModule('node:http');
export const https = (): typeof import('node:https') => process.getBuiltinModule('node:https');
export const net = (): typeof import('node:net') => process.getBuiltinModule('node:net');
export const tls = (): typeof import('node:tls') => process.getBuiltinModule('node:tls');
export const util = (): typeof import('node:util') => process.getBuiltinModule('node:util');
