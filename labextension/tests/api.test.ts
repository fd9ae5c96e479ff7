import assert from 'node:assert/strict';
import { test } from 'node:test';

import { ServerConnection } from '@jupyterlab/services';

import { Api } from '../src/api';

test('a sweep is submitted and rerun in brief, and its first job stands for it', async () => {
  const asked: string[] = [];
  const fetch = (request: RequestInfo): Promise<Response> => {
    const { pathname, searchParams } = new URL((request as Request).url);
    asked.push(`${pathname} ${searchParams.get('brief')}`);
    return Promise.resolve(Response.json([{ id: 7 }, { id: 8 }]));
  };
  const api = new Api(ServerConnection.makeSettings({ baseUrl: 'http://127.0.0.1/', fetch }));
  assert.deepEqual([await api.submit({}, 'key'), await api.rerun(3)], [{ id: 7 }, { id: 7 }]);
  assert.deepEqual(asked, ['/deque/api/v1/jobs 1', '/deque/api/v1/jobs/3/rerun 1']);
});
