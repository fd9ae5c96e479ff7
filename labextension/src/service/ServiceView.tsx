import React, { useCallback, useState } from 'react';

import { isNotFound } from '../api';
import { fromRoot } from '../documents';
import { moment } from '../format';
import { useJob } from '../job/JobView';
import { LogPane } from '../job/LogPane';
import { Action, Actions } from '../manage/Actions';
import { referenceOf } from '../names';
import { ActionButton } from '../parts/ActionButton';
import { openById } from '../parts/commands';
import { CopyLine } from '../parts/CopyLine';
import { FactList } from '../parts/FactList';
import { useLive, useSnapshot } from '../parts/hooks';
import { LogSearchLink } from '../parts/LogSearchLink';
import { ConnectionNotice, Notice, Pending, PendingTab } from '../parts/notices';
import type { IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { Table } from '../parts/Table';
import { useAnswer } from '../parts/useAnswer';
import { Views } from '../parts/Views';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { mayManage, Service } from '../types';
import { useServices } from './useServices';
import { boundsOf, latency, looksOf } from './words';

type IProps = IViewProps & { service: Service; live: boolean };

export function ServiceView(props: IViewProps & { name: string; shown: boolean }): JSX.Element {
  const { model, commands, name, shown } = props;
  const live = useLive(model, shown);
  // Null once it is taken down.
  const ask = useCallback(
    () =>
      model.api
        .show('services', name)
        .catch((error: Error) => (isNotFound(error) ? null : Promise.reject(error))),
    [model, name]
  );
  const { answer: service, problem } = useAnswer(live ? ask : null, useServices(model, shown));
  if (service) {
    return <ServiceDetails {...{ model, commands, service, live }} />;
  }
  if (service === null) {
    return <Notice>{trans.__('It has been taken down, or you are no longer allowed to open it.')}</Notice>;
  }
  return <PendingTab model={model} problem={problem} />;
}

function ServiceDetails(props: IProps): JSX.Element {
  const { model, commands, service } = props;
  const { status } = useSnapshot(model);
  const name = referenceOf(service, status);
  const [isOwn, manageable] = [service.user === status?.user, mayManage(service.user, status)];
  const actions: (Action | false)[] = [
    [CommandIDs.visitService, trans.__('Open')],
    isOwn && [CommandIDs.updateService, trans.__('Update')],
    isOwn && [CommandIDs.scaleService, trans.__('Scale')],
    isOwn && [CommandIDs.allowService, trans.__('Allow')],
    manageable && [CommandIDs.takeDownService, trans.__('Take down')]
  ];
  const { failure, what, folder } = service;
  const [icon, word] = looksOf(service.state);
  return (
    <section className="jp-deque-Job jp-deque-Service" aria-label={trans.__('Service %1', name)}>
      <ConnectionNotice model={model} />
      <header>
        <h2 title={name}>{name}</h2>
        <span className="jp-deque-State" role="status">
          <StateIcon state={icon} />
          {word}
        </span>
        <LogSearchLink url={service.logs_url} />
        <Actions {...{ commands, name }} actions={actions.filter(action => action !== false)} />
      </header>
      {service.reason &&
        (failure ? (
          <Notice>{service.reason}</Notice>
        ) : (
          <p className="jp-deque-Job-reason">{service.reason}</p>
        ))}
      <CopyLine line={service.url} label={trans.__('Copy the address')} />
      <FactList
        facts={[
          [trans.__('Ready replicas'), String(service.ready)],
          [trans.__('Scales to'), boundsOf(service)],
          [trans.__('Requests'), service.requests.toLocaleString()],
          [trans.__('Last minute'), service.requests_per_minute.toLocaleString()],
          [trans.__('Errors'), service.errors.toLocaleString()],
          [trans.__('Latency, p50'), latency(service.latency_p50_s)],
          [trans.__('Latency, p95'), latency(service.latency_p95_s)]
        ]}
      />
      <FactList
        facts={[
          [trans.__('Runs'), what && <span title={folder}>{fromRoot(what)}</span>],
          [trans.__('Version'), trans.__('%1, from %2', service.version, moment(service.set_at))],
          [trans.__('Open to'), manageable && [service.user, ...service.allow].join(', ')]
        ]}
      />
      {manageable && (
        <Views
          label={trans.__('Details')}
          views={[
            [trans.__('Log'), <ServiceLog {...props} />],
            [trans.__('Replicas'), <Replicas {...props} />],
            [trans.__('Tokens'), <Tokens {...props} {...{ name, isOwn }} />]
          ]}
        />
      )}
    </section>
  );
}

/** At first that of the replica which tells most. */
function ServiceLog({ model, service, live }: IProps): JSX.Element {
  const { log_job, failure, replicas } = service;
  const [chosen, setChosen] = useState(0);
  const ids = [...new Set([log_job ?? [], failure?.job ?? [], replicas.map(({ job }) => job)].flat())].sort(
    (a, b) => b - a
  );
  const id = ids.includes(chosen) ? chosen : (log_job ?? ids[0]);
  if (!id) {
    return <p className="jp-deque-Hint">{trans.__('The log appears here when a replica starts.')}</p>;
  }
  const choice = (
    <select
      aria-label={trans.__('Replica')}
      value={id}
      onChange={event => setChosen(Number(event.target.value))}
    >
      {ids.map(job => (
        <option key={job} value={job}>
          {job === failure?.job ? trans.__('Job %1, which failed', job) : trans.__('Job %1', job)}
        </option>
      ))}
    </select>
  );
  return <ReplicaLog {...{ model, id, live, choice }} />;
}

function ReplicaLog(
  props: Pick<IProps, 'model' | 'live'> & { id: number; choice: JSX.Element }
): JSX.Element {
  const { model, id, live, choice } = props;
  const { job, problem } = useJob(model, id, live);
  return job ? (
    <LogPane api={model.api} job={job} live={live}>
      {choice}
    </LogPane>
  ) : (
    <Pending problem={problem} />
  );
}

function Replicas({ commands, service }: IProps): JSX.Element {
  return (
    <Table
      label={trans.__('Replicas')}
      items={service.replicas}
      keyOf={({ job }) => String(job)}
      empty={trans.__('It has no replica now.')}
      columns={[
        [
          trans.__('Job'),
          ({ job }) => (
            <button type="button" className="jp-deque-Link" onClick={() => openById(commands, String(job))}>
              {job}
            </button>
          )
        ],
        [trans.__('State'), ({ state }) => looksOf(state)[1]],
        [trans.__('Version'), replica => replica.version],
        [trans.__('Node'), replica => replica.node],
        [trans.__('Open requests'), replica => replica.requests],
        [trans.__('Note'), replica => replica.reason, 'sentence']
      ]}
    />
  );
}

function Tokens({ commands, service, name, isOwn }: IProps & { name: string; isOwn: boolean }): JSX.Element {
  return (
    <>
      <div className="jp-deque-Links jp-deque-Bar">
        {trans.__('A token lets a program call this service, and do nothing else.')}
        {isOwn && (
          <ActionButton action={() => commands.execute(CommandIDs.newServiceToken, { name })}>
            {trans.__('New token')}
          </ActionButton>
        )}
      </div>
      <Table
        label={trans.__('Tokens')}
        items={service.tokens}
        keyOf={token => token.id}
        empty={trans.__('It has no tokens.')}
        columns={[
          [trans.__('Token'), token => token.id],
          [trans.__('Made'), token => moment(token.created_at)],
          [
            trans.__('Actions'),
            ({ id }) => (
              <ActionButton
                className="jp-deque-Link"
                label={trans.__('Revoke %1', id)}
                action={() => commands.execute(CommandIDs.revokeServiceToken, { name, path: id })}
              >
                {trans.__('Revoke')}
              </ActionButton>
            ),
            'actions'
          ]
        ]}
      />
    </>
  );
}
