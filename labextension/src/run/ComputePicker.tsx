import React, { useCallback, useId, useState } from 'react';

import { duration } from '../format';
import { itemsOf } from '../parts/fields';
import { useSnapshot } from '../parts/hooks';
import { useAnswer, useList } from '../parts/useAnswer';
import { describeTemplate, gpusOf, isSavedJob, isStarter, roomFor } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Preview, Template } from '../types';
import type { Draft } from './draft';
import { fits, rentedFrom, rentOf, sizeOf } from './hardware';
import { afterClick } from './picking';

interface IComputePickerProps {
  model: IDequeModel;
  draft: Draft;
  /** What it means to pick none. */
  otherwise: string;
  problem?: string;
  onChange: (changes: Partial<Draft>) => void;
}

/** Picks templates, in the order in which they are tried. */
export function ComputePicker({
  model,
  draft,
  otherwise,
  problem,
  onChange
}: IComputePickerProps): JSX.Element {
  const { connection, templates, queues } = useSnapshot(model);
  const id = useId();
  const live = connection === 'connected';
  const { answer: nodes = [] } = useList(model, 'nodes', live);
  const { answer: pools = [] } = useList(model, 'pools', live);
  const [provider, region] = [draft['placement.provider'], draft['placement.region']];
  const isThere = (place: { provider: string | null; region: string | null }): boolean =>
    (!provider || place.provider === provider) && (!region || place.region === region);
  const there = nodes.filter(isThere);
  const anywhere =
    !(provider || region) || pools.some(pool => pool.max_nodes && !pool.cloud && isThere(pool));
  const isOffered = (template: Template): boolean => {
    const cloud = rentedFrom(template, pools);
    return cloud ? isThere(cloud) : anywhere || there.some(node => !node.rented && fits(template, node));
  };
  const cloudOf = (template: Template): string => rentedFrom(template, pools)?.name ?? '';
  const picked = itemsOf(draft.templates, ',');
  const [wantsFallbacks, setWantsFallbacks] = useState(false);
  const withFallbacks = wantsFallbacks || picked.length > 1;
  const offered = templates
    .filter(
      template =>
        picked.includes(template.name) ||
        (!isSavedJob(template) && !isStarter(template) && isOffered(template))
    )
    .sort(
      (a, b) =>
        cloudOf(a).localeCompare(cloudOf(b)) ||
        Number(!gpusOf(a)) - Number(!gpusOf(b)) ||
        gpusOf(a) - gpusOf(b)
    );

  // A template's own count of what is free knows nothing of a place, and nothing of the wait.
  const question = JSON.stringify([
    offered.filter(template => provider || region || !template.free).map(({ name }) => name),
    {
      queue: draft.queue || undefined,
      placement: { provider: provider || undefined, region: region || undefined }
    }
  ]);
  const ask = useCallback(async () => {
    const [names, request] = JSON.parse(question) as [string[], object];
    const previews = new Map<string, Preview | null>();
    for (const name of names) {
      previews.set(
        name,
        await model.api
          .preview({ route: 'jobs', request: { ...request, templates: [name] } })
          .catch(() => null)
      );
    }
    return previews;
  }, [model, question]);
  const { answer: previews } = useAnswer(live ? ask : null, queues);

  const filter = (key: 'provider' | 'region', label: string, any: string): React.ReactNode => {
    const value = draft[`placement.${key}`];
    const choices = [...new Set([value, ...[...nodes, ...pools].map(place => place[key] ?? '')])]
      .filter(Boolean)
      .sort();
    return (
      choices.length > 0 && (
        <span>
          <select
            aria-label={label}
            value={value}
            onChange={event => onChange({ [`placement.${key}`]: event.target.value })}
          >
            <option value="">{any}</option>
            {choices.map(choice => (
              <option key={choice}>{choice}</option>
            ))}
          </select>
        </span>
      )
    );
  };
  const order =
    picked.length > 1
      ? trans.__('Tried in this order: %1.', picked.join(', '))
      : withFallbacks && trans.__('Tick those to try when %1 is taken.', picked[0]);
  return (
    <div
      className="jp-deque-Field jp-deque-Compute"
      role="group"
      aria-labelledby={id}
      aria-describedby={`${id}note`}
    >
      <div>
        <strong id={id}>{trans.__('Compute')}</strong>
        {filter('provider', trans.__('Provider'), trans.__('Any provider'))}
        {filter('region', trans.__('Region'), trans.__('Any region'))}
      </div>
      <ul className="jp-deque-List">
        {offered.map(template => {
          const { name, warnings } = template;
          const preview = previews?.get(name);
          const free = preview === null ? 0 : (preview?.offers[0]?.free ?? template.free);
          const hosts = there.filter(node => fits(template, node));
          const cloud = rentedFrom(template, pools);
          const place = picked.indexOf(name) + 1;
          return (
            <li key={name}>
              <button
                type="button"
                role="checkbox"
                aria-checked={place > 0}
                aria-label={name}
                aria-describedby={`${id}${name} ${id}${name}free`}
                data-gpu={gpusOf(template) > 0}
                title={[
                  describeTemplate(template),
                  ...warnings,
                  hosts
                    .slice(0, 12)
                    .map(node => node.name)
                    .join(', ')
                ]
                  .filter(Boolean)
                  .join('\n')}
                onClick={() =>
                  onChange({
                    templates: afterClick(picked, name, withFallbacks).join()
                  })
                }
              >
                <span className="jp-deque-Order">{place ? (withFallbacks ? place : '✓') : ''}</span>
                <span className="jp-deque-Tag" data-gpu={gpusOf(template) > 0}>
                  {gpusOf(template) ? trans.__('GPU') : trans.__('CPU')}
                </span>
                <span id={`${id}${name}`}>
                  <span className="jp-deque-name">{name}</span>
                  <small>{cloud ? rentOf(template, cloud) : sizeOf(template, hosts)}</small>
                </span>
                <span id={`${id}${name}free`}>
                  {warnings.length ? (
                    <span className="jp-deque-Flaw">{trans.__('Needs attention')}</span>
                  ) : (
                    <>
                      <span>{roomFor(free)}</span>
                      <small>
                        {cloud && preview && !free ? trans.__('on demand') : waitOf(free, preview)}
                      </small>
                    </>
                  )}
                </span>
              </button>
            </li>
          );
        })}
        {!offered.length && (
          <li className="jp-deque-Hint">
            {trans.__('No template fits a node there. One appears when a node joins.')}
          </li>
        )}
      </ul>
      <div className="jp-deque-Fallbacks">
        {problem ? (
          <p id={`${id}note`} role="alert">
            {problem}
          </p>
        ) : (
          <small id={`${id}note`}>{picked.length ? order : otherwise}</small>
        )}
        <label>
          <input
            type="checkbox"
            checked={withFallbacks}
            onChange={({ target: { checked } }) => {
              setWantsFallbacks(checked);
              if (!checked) {
                onChange({ templates: picked[0] ?? '' });
              }
            }}
          />
          {trans.__('Add fallbacks')}
        </label>
      </div>
    </div>
  );
}

/** Null is a refusal. */
function waitOf(free: number, preview: Preview | null | undefined): string {
  if (preview === null) {
    return trans.__('cannot run');
  }
  if (preview ? preview.starts_now : free) {
    return trans.__('no wait');
  }
  const start = preview?.estimated_start;
  return start
    ? trans.__('wait up to %1', duration(Date.parse(start) - Date.now()))
    : trans.__('wait unknown');
}
