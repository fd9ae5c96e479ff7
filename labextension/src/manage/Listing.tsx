import React from 'react';

import { Pending } from '../parts/notices';
import type { IViewProps } from '../parts/props';
import { Column, Table } from '../parts/Table';
import type { IAnswer } from '../parts/useAnswer';
import { trans } from '../translation';
import { Action, Actions } from './Actions';

interface IListingProps<T> extends Pick<IViewProps, 'commands'>, IAnswer<readonly T[]> {
  label: string;
  intro: React.ReactNode;
  empty: string;
  nameOf: (item: T) => string;
  columns: Column<T>[];
  /** The ways to make a new one. */
  additions: Action[];
  actionsOf: (item: T) => Action[];
}

/** One view of Manage: a table, with the actions that this user may take. */
export function Listing<T>(props: IListingProps<T>): JSX.Element {
  const { commands, answer, nameOf, actionsOf } = props;
  const actions: Column<T> = [
    trans.__('Actions'),
    item => (
      <Actions commands={commands} name={nameOf(item)} actions={actionsOf(item)} className="jp-deque-Link" />
    ),
    'actions'
  ];
  return (
    <>
      <div className="jp-deque-Bar">
        <div className="jp-deque-Hint">{props.intro}</div>
        <Actions commands={commands} actions={props.additions} />
      </div>
      {answer ? (
        <Table
          label={props.label}
          items={answer}
          keyOf={nameOf}
          empty={props.empty}
          columns={answer.some(item => actionsOf(item).length) ? [...props.columns, actions] : props.columns}
        />
      ) : (
        <Pending problem={props.problem} />
      )}
    </>
  );
}
