import {
  addIcon,
  PanelWithToolbar,
  ReactWidget,
  SidePanel,
  ToolbarButtonComponent,
  UseSignal
} from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import { Signal } from '@lumino/signaling';
import React from 'react';

import { dequeIcon } from '../icons';
import type { IViewProps } from '../parts/props';
import { ServiceList } from '../service/ServiceList';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { Header } from './Header';
import { JobList } from './JobList';
import { QueueList } from './QueueList';
import { Sections } from './Sections';
import { TemplateList } from './TemplateList';

export class Sidebar extends SidePanel {
  private readonly _shownOrHidden = new Signal<this, void>(this);

  constructor(private readonly _props: IViewProps) {
    const sections = new Sections();
    super({ content: sections });
    this.id = 'jp-deque-sidebar';
    this.addClass('jp-deque-Sidebar');
    this.title.icon = dequeIcon;
    this.title.caption = trans.__('Deque');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', trans.__('Deque'));

    const header = ReactWidget.create(<Header {..._props} />);
    this.header.addWidget(header);
    // A ToolbarButton would tell a screen reader that it is a toggle.
    const plus = (tooltip: string, command: string): ReactWidget =>
      ReactWidget.create(
        <ToolbarButtonComponent
          icon={addIcon}
          tooltip={tooltip}
          onClick={() => void _props.commands.execute(command)}
        />
      );
    this._addSection(
      trans.__('Compute templates'),
      <TemplateList {..._props} />,
      plus(trans.__('New compute template'), CommandIDs.newTemplate)
    );
    this._addSection(trans.__('Queues'), <QueueList {..._props} />);
    this._addSection(
      trans.__('Jobs'),
      <UseSignal signal={this._shownOrHidden}>
        {() => <JobList {..._props} shown={this.isVisible} />}
      </UseSignal>,
      plus(trans.__('New job'), CommandIDs.newJob)
    );
    const services = sectionOf(
      trans.__('Services'),
      <UseSignal signal={this._shownOrHidden}>
        {() => <ServiceList {..._props} shown={this.isVisible} />}
      </UseSignal>,
      plus(trans.__('Publish a service'), CommandIDs.publish)
    );
    sections.setRelativeSizes([0.22, 0.2, 0.58, 0.33]);
    _props.model.changed.connect(({ snapshot }) => {
      if (snapshot.services.length > 0 !== Boolean(services.parent)) {
        if (services.parent) {
          services.parent = null;
        } else {
          this.addWidget(services);
        }
        sections.setRelativeSizes(sections.relativeSizes());
      }
    }, this);
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    this._shownOrHidden.emit();
    void this._props.model.connect();
  }

  protected onAfterHide(message: Message): void {
    super.onAfterHide(message);
    this._shownOrHidden.emit();
  }

  private _addSection(label: string, view: JSX.Element, button?: ReactWidget): void {
    this.addWidget(sectionOf(label, view, button));
  }
}

function sectionOf(label: string, view: JSX.Element, button?: ReactWidget): PanelWithToolbar {
  const section = new PanelWithToolbar();
  section.title.label = label;
  section.addClass('jp-deque-Section');
  section.node.tabIndex = 0; // so that the keyboard can scroll it
  section.addWidget(ReactWidget.create(view));
  if (button) {
    section.toolbar.addItem('add', button);
  }
  return section;
}
