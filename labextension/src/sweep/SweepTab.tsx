import React from 'react';

import type { IViewProps } from '../parts/props';
import { Tab } from '../parts/Tab';
import { trans } from '../translation';
import { SweepView } from './SweepView';

export class SweepTab extends Tab {
  constructor(
    readonly sweepId: number,
    private readonly _props: IViewProps
  ) {
    super(`jp-deque-sweep-${sweepId}`, trans.__('Sweep s%1', sweepId));
  }

  protected render(): JSX.Element {
    return <SweepView {...this._props} id={this.sweepId} shown={this.isVisible} onName={this.setName} />;
  }
}
