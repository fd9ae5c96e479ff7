import type { CommandRegistry } from '@lumino/commands';

import { Api, ApiError } from '../api';
import { addAction } from '../parts/commands';
import { showSecret, showWarnings } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import { FieldsForm } from '../parts/FieldsForm';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';

function sshFields(): IField[] {
  const part = trans.__('More');
  return [
    {
      path: 'target',
      label: trans.__('Account and host'),
      placeholder: 'admin@gpu2',
      hint: trans.__('Root, or an account that can use sudo.'),
      half: true
    },
    { path: 'port', label: trans.__('Port'), placeholder: '22', half: true },
    {
      path: 'password',
      label: trans.__('Password'),
      kind: 'password',
      hint: trans.__('For the account, sudo or the key. It is not stored.'),
      half: true
    },
    {
      path: 'key',
      label: trans.__('Key file'),
      hint: trans.__('Where Jupyter runs. Empty: your usual keys.'),
      half: true
    },
    {
      path: 'settings.node_name',
      label: trans.__('Node name'),
      hint: trans.__('Empty: the host’s.'),
      half: true
    },
    { path: 'settings.pool', label: trans.__('Pool'), placeholder: 'default', half: true },
    {
      path: 'python',
      label: trans.__('Python'),
      hint: trans.__('3.11 or later, on the host.'),
      half: true,
      part
    },
    { path: 'prefix', label: trans.__('Install in'), placeholder: '/opt/deque', half: true, part },
    { path: 'url', label: trans.__('Controller’s URL'), hint: trans.__('As the host sees it.'), part }
  ];
}

async function addOverSsh(api: Api): Promise<void> {
  const fields = sshFields();
  const usual = fields.length;
  let offered: { host: string; key: string } | undefined;
  const form = new FieldsForm({
    fields,
    patience: trans.__('Logging in and installing the agent. This takes a minute or two.'),
    send: async ({ trusted, ...request }) => {
      const host = JSON.stringify([request.target, request.port]);
      const vouched =
        offered?.host === host && (trusted as Record<string, boolean> | undefined)?.[offered.key];
      try {
        return await api.addOverSsh({ ...request, host_key: vouched ? offered?.key : null });
      } catch (error) {
        if (!(error instanceof ApiError && error.hostKey)) {
          throw error;
        }
        if (offered?.key !== error.hostKey) {
          // The key is in the path, so that a tick never carries over to another key.
          fields[usual] = {
            path: `trusted.${error.hostKey}`,
            kind: 'check',
            label: trans.__("%1 is this host's key", error.hostKey)
          };
        }
        offered = { host, key: error.hostKey };
        const advice = trans.__(
          'This key is not in known_hosts, so nothing was sent. Tick it if this prints the same on the host:\n%1',
          'for key in /etc/ssh/ssh_host_*_key.pub; do ssh-keygen -lf $key; done'
        );
        throw new ApiError(advice, error.code, { [fields[usual]!.path]: advice });
      }
    }
  });
  await showWarnings(await form.ask(trans.__('Add a node over SSH'), trans.__('Add')));
}

async function showJoinLine(api: Api): Promise<void> {
  const form = new FieldsForm({
    intro: trans.__('This makes a token for agents, and the line that joins a machine with it.'),
    fields: [
      {
        path: 'node',
        label: trans.__('Node name'),
        hint: trans.__('Empty: any number of machines can use the line.')
      }
    ],
    send: async request => ({ ...(await api.invite(request)), node: request.node as string | undefined })
  });
  const made = await form.ask(trans.__('Join line'), trans.__('Create'));
  if (made) {
    const line = `sudo deque setup agent --url ${made.url} --token ${made.token}${made.node ? ` --name ${made.node}` : ''}`;
    await showSecret(
      trans.__('Join line'),
      trans.__('Install the same version of Deque on the machine, then run:'),
      line
    );
  }
}

export function addJoinCommands(commands: CommandRegistry, model: IDequeModel): void {
  const ifJoinable = (ask: (api: Api) => Promise<void>) => async (): Promise<void> => {
    const { api, snapshot } = model;
    if (snapshot.status && !snapshot.status.public_url) {
      throw new Error(
        trans.__(
          'This controller has no port, so no other machine can join it. Whoever starts it gives it one, with: %1',
          'deque serve --listen HOST:PORT'
        )
      );
    }
    await ask(api);
  };
  addAction(commands, CommandIDs.addNode, trans.__('Add a node over SSH'), ifJoinable(addOverSsh));
  addAction(commands, CommandIDs.inviteNode, trans.__('Join line'), ifJoinable(showJoinLine));
}
